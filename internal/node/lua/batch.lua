-- Runs the operations. The acquisition of a free key without waiters is nearly all of them, and takes
-- one call. Redis builds a script's functions anew on every run, so those of the general operations
-- are built only when one is needed.

local TOKEN = ' (%d+)' -- in a value, from the end of its owner on
local ready, kinds, byte = reply[2] == 'ready', ARGV[4], string.byte
local at, bucket, ttl = bucket_base + buckets, 0, nil
local backed = false -- whether this batch backed a lease
local run, wake_unsettled

for i = missed and 1 - #missed or 1, #kinds do
  local index, kind, op = releases + i, i > 0 and byte(kinds, i), nil
  if not kind then
    index = missed[#missed + i]
    op = {kind = 'R', keys = {ARGV[10 + index]}, value = ARGV[10 + releases + index], ttl = '0'}
  elseif kind >= 97 then
    -- One key and its value. 'a' tries; 'b' also queues, with its token as the ticket. Both have the
    -- TTL of the last 'c' or 'd', which are the same with a TTL first.
    if kind >= 99 then
      kind, ttl, at = kind - 2, ARGV[at + 1], at + 1
    end
    local key, value = ARGV[at + 1], ARGV[at + 2]
    at, bucket = at + 2, bucket + 1
    if ready then
      local set = not (waiting and call('EXISTS', QUEUE .. key) == 1) and try('SET', key, value, 'NX', 'PX', ttl)
      if not (set and set.ok) then
        local token = match(value, TOKEN, 38)
        op = {kind = 'A', keys = {key}, value = value, ttl = ttl, token = token,
          ticket = kind == 98 and token or '0', from = '', bucket = bucket - 1}
      elseif stamp then
        local mark = stamp(bucket, match(value, TOKEN, 38), ceiling)
        if mark then
          local n = #reply
          reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = index, 'unstamped', mark, ''
        end
        backed = true
      else
        writes[written + 1], writes[written + 2], written = ARGV[bucket_base + bucket], highest, written + 2
      end
    end
  else
    -- A general operation: the number of keys, the keys, value, ttl, token, ticket, from.
    local last = at + 1 + ARGV[at + 1]
    op = {kind = sub(kinds, i, i), keys = {unpack(ARGV, at + 2, last)}, value = ARGV[last + 1], ttl = ARGV[last + 2],
      token = ARGV[last + 3], ticket = ARGV[last + 4], from = ARGV[last + 5], bucket = bucket}
    at = last + 5
    if op.kind == 'A' or op.kind == 'N' or op.kind == 'M' then
      bucket = bucket + #op.keys
    end
  end

  if op then
    if not run then
      run, wake_unsettled = (function()
        --[[general]]
      end)()
    end
    run(index, op)
  end
end

if written > 0 and highest then
  call('HSET', KEYS[1], 'used', time[1], 'top', highest, unpack(writes))
elseif written > 0 or backed then
  call('HSET', KEYS[1], 'used', time[1], unpack(writes))
end
if run then
  wake_unsettled()
end
return reply
