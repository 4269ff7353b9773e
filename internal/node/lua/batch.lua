-- Runs the batch. A lone holder's release and the acquisition of a free key without waiters are
-- nearly all the traffic, and are handled here with the fewest calls. Everything else goes to the
-- general operations, whose functions are built only if one is needed.

local operations, wake
local doubtful = false -- whether a release missed its key, which proves nothing on a guarded node

local function run(index, kind, op)
  if not operations then
    operations, wake = general()
  end
  local ok, status, number, text = pcall(operations[kind], op)
  if not ok then
    report(index, 'error', 0, type(status) == 'table' and status.err or tostring(status))
  elseif status then
    doubtful = doubtful or kind == 'R'
    report(index, status, number, text)
  end
end

if releases > 0 then
  local owned, count = {}, 0
  for i = 1, releases do
    local key, value = ARGV[8 + i], ARGV[8 + releases + i]
    if present[i + 1] == value then
      count = count + 1
      owned[count] = key
      if waiting and call('EXISTS', QUEUE .. key) == 1 then
        unsettled[key] = true
      end
    else
      if count > 0 then
        call('DEL', unpack(owned, 1, count))
        count = 0
      end
      run(i, 'R', {keys = {key}, value = value, ttl = '0'})
    end
  end
  if count > 0 then
    call('DEL', unpack(owned, 1, count))
  end
end

if ARGV[3] ~= '-' then
  reply[2], reply[3] = examine(ARGV[3] == 'v', bucket_base + 1, bucket_base + buckets)
  if reply[2] == 'newer' then
    return reply
  end
end

local ready, kinds, byte = reply[2] == 'ready', ARGV[4], string.byte
local at, bucket = bucket_base + buckets, 0
for i = 1, #kinds do
  local kind = byte(kinds, i)
  if kind >= 97 then
    -- 't' tries one key, and 'l' also queues with its token as the ticket: key, value, ttl, token.
    local key, value, ttl, token = ARGV[at + 1], ARGV[at + 2], ARGV[at + 3], ARGV[at + 4]
    at, bucket = at + 4, bucket + 1
    if ready then
      local set = not (waiting and call('EXISTS', QUEUE .. key) == 1) and try('SET', key, value, 'NX', 'PX', ttl)
      if set and set.ok then
        backed = true
        local mark = stamp(bucket, token, ceiling)
        if mark then
          report(releases + i, 'unstamped', mark)
        end
      else
        run(releases + i, 'A', {keys = {key}, value = value, ttl = ttl, token = token,
          ticket = kind == 108 and token or '0', from = '', bucket = bucket - 1})
      end
    end
  else
    -- A general operation: the number of keys, the keys, value, ttl, token, ticket, from.
    local letter, count = sub(kinds, i, i), tonumber(ARGV[at + 1])
    local last = at + 1 + count
    run(releases + i, letter, {keys = {unpack(ARGV, at + 2, last)}, value = ARGV[last + 1], ttl = ARGV[last + 2],
      token = ARGV[last + 3], ticket = ARGV[last + 4], from = ARGV[last + 5], bucket = bucket})
    at = last + 5
    if letter == 'A' or letter == 'N' or letter == 'S' then
      bucket = bucket + count
    end
  end
end

if backed then
  call('HSET', KEYS[1], 'used', int(now), unpack(writes))
end

if waiting and next(unsettled) then
  if not operations then
    operations, wake = general()
  end
  for key, stop in pairs(unsettled) do
    pcall(wake, key, stop)
  end
end

if doubtful and ARGV[3] == '-' then
  reply[2], reply[3] = examine(false, 1, 0)
end
return reply
