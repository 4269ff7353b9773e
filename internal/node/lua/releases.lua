-- The plain releases. Those of lone holders with nobody waiting, which is nearly all, take two calls
-- between them. The others are listed in missed, for the general operation.

local values = try('MGET', WAITING, unpack(ARGV, 11, 10 + releases))
local waiting = values.err or values[1] -- whether any key may have a queue
local missed

do
  local owned, count = values, 0 -- overwrites only what has been read
  for i = 1, releases do
    local key, ours = ARGV[10 + i], values[i + 1] == ARGV[10 + releases + i]
    if ours and not (waiting and call('EXISTS', QUEUE .. key) == 1) then
      count = count + 1
      owned[count] = key
    else
      missed = missed or {}
      missed[#missed + 1] = i
      if not ours and duty == '-' then
        duty = 'l' -- a missing key proves nothing on a guarded node, so the client needs to know
      end
    end
  end
  if count > 0 then
    call('DEL', unpack(owned, 1, count))
  end
end

