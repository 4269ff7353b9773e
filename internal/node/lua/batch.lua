-- Runs the operations. The acquisition of a free key without waiters is nearly all of them, and takes
-- one call. Redis builds a script's functions anew on every run, so those of the general operations
-- are built only when one is needed.

local STATE, TOKEN = 38, ' (%d+)' -- where a value has its state, and the token that follows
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
      local set = not (waiting and has_queue(queued, key)) and try('SET', key, value, 'NX', 'PX', ttl)
      if not (set and set.ok) then
        local token = match(value, TOKEN, STATE)
        op = {kind = 'A', keys = {key}, value = value, ttl = ttl, token = token,
          ticket = kind == 98 and token or '0', from = '', bucket = bucket - 1}
      elseif stamp then
        local mark = stamp(bucket, match(value, TOKEN, STATE), ceiling)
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
    local letter, first, last = sub(kinds, i, i), at + 2, at + 1 + ARGV[at + 1]
    local value, life, from, first_bucket = ARGV[last + 1], ARGV[last + 2], ARGV[last + 5], bucket
    at = last + 5
    if letter == 'A' or letter == 'N' or letter == 'M' then
      bucket = bucket + last - first + 1
    end
    -- Several free keys are taken here too. If a SET fails, the general operation finds out why.
    local taken = letter == 'A' and ready and from == '' and not stamp and try('EXISTS', unpack(ARGV, first, last)) == 0
    for k = first, waiting and last or 0 do
      taken = taken and not has_queue(queued, ARGV[k])
    end
    for k = first, taken and last or 0 do
      taken = taken and try('SET', ARGV[k], value, 'PX', life).ok
      writes[written + 1], writes[written + 2], written = ARGV[bucket_base + first_bucket + k - first + 1], highest, written + 2
    end
    -- So is a lone holder's release into its minimum hold, which changes only its state.
    local rested = letter == 'R' and life ~= '0' and first == last and not (waiting and has_queue(queued, ARGV[first]))
      and try('GET', ARGV[first]) == value
      and try('SET', ARGV[first], sub(value, 1, STATE - 1) .. '~' .. sub(value, STATE + 1), 'PX', life).ok
    if not (taken or rested) then
      op = {kind = letter, keys = {unpack(ARGV, first, last)}, value = value, ttl = life,
        token = ARGV[last + 3], ticket = ARGV[last + 4], from = from, bucket = first_bucket}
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
if run and waiting then
  wake_unsettled()
end
return reply
