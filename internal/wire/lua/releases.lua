-- The plain releases. Those of lone holders, which is nearly all, take two calls between them. What is
-- left to do, for the others and for waiters, is listed in owed.
local owed
if releases > 0 then
  local values, count = try('MGET', unpack(ARGV, HEADER + 1, HEADER + releases)), 0
  local owned = values -- overwrites only what has been read
  for i = 1, releases do
    local key, lone = ARGV[HEADER + i], values[i] == ARGV[HEADER + releases + i]
    if lone then
      count = count + 1
      owned[count] = key
    end
    if not lone or waiting and has_queue(queued, key) then
      owed = owed or {}
      owed[#owed + 1] = {index = i, kind = lone and 'W' or 'R', keys = {key}, value = ARGV[HEADER + releases + i], ttl = '0'}
    end
  end
  if count > 0 then
    call('DEL', unpack(owned, 1, count))
  end
end

