-- The files in this folder make one script, which runs one batch of operations. script.go joins
-- them and request.go writes the arguments.
--
-- KEYS[1]   the node's record
-- ARGV[1]   the client's guard in ms
-- ARGV[2]   node time in µs after which the batch is void; 0 for never
-- ARGV[3]   duty: 'v' to vote, 'l' to look at the node's fitness, '-' for neither
-- ARGV[4]   one letter for each operation that follows the buckets
-- ARGV[5]   R, the number of plain releases
-- ARGV[6]   B, the number of buckets
-- ARGV[7]   how long a waiter keeps its place without asking again, in ms
-- ARGV[8]   the client's id
-- ARGV[9]   the lowest token in the batch
-- ARGV[10]  the highest
-- ARGV[11]  N, the number of plain renewals
-- ARGV[12]  how much longer than ARGV[7] this batch's waiters keep their places while they are not woken
-- then R keys, R values, N keys, N values, N TTLs, B buckets (one for each key that may store a token),
-- and the operations.
--
-- Lock keys travel in ARGV: in KEYS, one key denied by an ACL would fail the whole batch.
--
-- The reply is {node time in µs, fitness, a number that goes with it, run_id}, then
-- {operation, status, number, text} for each operation that did anything but plainly succeed.

local call, try, ARGV, tonumber, unpack, type = redis.call, redis.pcall, ARGV, tonumber, unpack, type
local find, sub, match = string.find, string.sub, string.match

local WAITING, QUEUE, LAPSES = '__redlock:waiting', '__redlock:queue:', '__redlock:lapses:'

local time = call('TIME')
local now = time[1] * 1000000 + time[2]

-- The client has given up on a late batch, and may already have sent the releases that follow it.
if ARGV[2] ~= '0' and now > tonumber(ARGV[2]) then
  return {now, 'late', 0, ''}
end

local reply, duty = {now, 'unknown', 0, ''}, ARGV[3]
local releases, renewals, buckets = tonumber(ARGV[5]), tonumber(ARGV[11]), tonumber(ARGV[6])
local HEADER = 12
local bucket_base = HEADER + 2 * releases + 3 * renewals

-- Lua's own conversion rounds numbers from 1e14.
local function int(n)
  return string.format('%d', n)
end

