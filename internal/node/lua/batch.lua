-- Runs the operations. The acquisition of a free key with nobody ahead is nearly all of them, and takes
-- one call. Redis builds a script's functions anew on every run, so those of the general operations
-- are built only when one is needed.

local STATE, TOKEN = 38, ' (%d+)' -- where a value has its state, and the token that follows
local ready, kinds, byte = reply[2] == 'ready', ARGV[4], string.byte
local at, bucket, ttl = bucket_base + buckets, 0, nil
local backed = false -- whether this batch backed a lease
local run, wake_unsettled

for i = owed and 1 - #owed or 1, #kinds do
  local index, kind, op = releases + i, i > 0 and byte(kinds, i), nil
  if not kind then
    op = owed[#owed + i]
    index = op.index
  elseif kind >= 97 then
    -- One key and its value. 'a' tries; 'b' also queues, with its token as the ticket; 'c' queues with a
    -- ticket that follows. They have the TTL of the last 'd', 'e' or 'f', which are the same with a TTL first.
    if kind >= 100 then
      kind, ttl, at = kind - 3, ARGV[at + 1], at + 1
    end
    local key, value, ticket = ARGV[at + 1], ARGV[at + 2], kind == 99 and ARGV[at + 3]
    at, bucket = at + (ticket and 3 or 2), bucket + 1
    if ready then
      local free, mine, rival = not (waiting and has_queue(queued, key)), false, nil
      if ticket and not free then
        local head = call('ZRANGE', QUEUE .. key, '0', '1', 'WITHSCORES')
        mine = head[1] == waiter_of(value) and head[1]
        rival = tonumber(head[mine and 4 or 2])
        free = mine or rival and rival > tonumber(ticket)
      end
      local set = free and try('SET', key, value, 'NX', 'PX', ttl)
      set = set and set.ok
      if set and mine then
        dequeue(key, mine)
      end
      if set and rival then
        local n = #reply
        reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = index, 'done', rival, ''
      end
      if not set then
        local token = match(value, TOKEN, STATE)
        op = {kind = 'A', keys = {key}, value = value, ttl = ttl, token = token,
          ticket = ticket or kind == 98 and token or '0', from = '', bucket = bucket - 1}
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
    local key, value, life, from, first_bucket = ARGV[first], ARGV[last + 1], ARGV[last + 2], ARGV[last + 5], bucket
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
    -- So is a lone holder's release. Into a minimum hold, it changes only the holder's state.
    local released = letter == 'R' and first == last and try('GET', key) == value
    if released and life == '0' then
      released = try('DEL', key) == 1
    elseif released then
      released = try('SET', key, sub(value, 1, STATE - 1) .. '~' .. sub(value, STATE + 1), 'PX', life).ok
    end
    if released then
      op = waiting and (not queued or queued[key]) and {kind = 'W', keys = {key}, value = value, ttl = life}
    elseif not taken then
      op = {kind = letter, keys = {unpack(ARGV, first, last)}, value = value, ttl = life,
        token = ARGV[last + 3], ticket = ARGV[last + 4], from = from, bucket = first_bucket}
    end
  end

  if op then
    if not run then
      run, wake_unsettled = (function()
        --[[queue]]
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
