-- WAITING lists the keys that may have a queue. While they are few, it is read once, and no other key
-- pays for them. queued is then their set; otherwise it is nil, and each key must be looked up.
local listed = call('ZRANGE', WAITING, '0', '16')
local waiting, queued = listed[1], nil
if waiting and not listed[17] then
  queued = {}
  for i = 1, #listed do
    queued[listed[i]] = true
  end
end

local function has_queue(known, key)
  return (not known or known[key]) and redis.call('EXISTS', QUEUE .. key) == 1
end

-- The plain releases. Those of lone holders with nobody waiting, which is nearly all, take two calls
-- between them. The others are listed in missed, for the general operation.
local missed
if releases > 0 then
  local values, count = try('MGET', unpack(ARGV, 11, 10 + releases)), 0
  local owned = values -- overwrites only what has been read
  for i = 1, releases do
    local key = ARGV[10 + i]
    if values[i] == ARGV[10 + releases + i] and not (waiting and has_queue(queued, key)) then
      count = count + 1
      owned[count] = key
    else
      missed = missed or {}
      missed[#missed + 1] = i
    end
  end
  if count > 0 then
    call('DEL', unpack(owned, 1, count))
  end
end

