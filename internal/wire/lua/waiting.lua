-- What every batch needs to know of the queues; queue.lua has the rest.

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

-- A waiter is named by its client's id, its call's number and its class.
local function waiter_of(value)
  return string.sub(value, 10, 33) .. string.match(value, '^[wrp]%d*', 39)
end

-- Returns false unless the waiter stood in the key's queue.
local function dequeue(key, waiter)
  return redis.call('ZREM', QUEUE .. key, waiter) == 1 and redis.call('ZREM', LAPSES .. key, waiter)
end

