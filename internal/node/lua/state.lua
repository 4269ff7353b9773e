-- What the operations of one batch share.

local present = try('MGET', WAITING, unpack(ARGV, 9, 8 + releases))
local waiting = present.err or present[1] -- whether any key may have a queue
local unsettled = {} -- keys whose waiters may now have their turn: true, or the waiter to stop at
local backed = false -- whether this batch backed a lease

local function report(index, status, number, text)
  local n = #reply
  reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = index, status, number or 0, text or ''
end

