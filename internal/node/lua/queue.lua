-- The waiters for a key: one sorted set orders them by ticket, another says when each lapses.
-- A waiter is named by its client's id, its own number and its class.

local LAPSES, CHANNEL = '__redlock:lapses:', '__redlock:wake:'
local CLIENT_LENGTH, WAITER_LENGTH = 16, 24
local LONGEST_RUN = 128 -- readers or permits looked at, and woken, at once

local unsettled = {} -- keys whose waiters may now have their turn: true, or the waiter to stop at
local resting = {} -- keys that will now expire sooner than their first waiter was told

local function report(index, status, number, text)
  local n = #reply
  reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = index, status, number or 0, text or ''
end

local function waiter_of(holder)
  return sub(holder.owner, 1, WAITER_LENGTH) .. holder.class
end

local function class_of(waiter)
  return sub(waiter, WAITER_LENGTH + 1)
end

local function join(key, waiter, ticket)
  local life = tonumber(ARGV[7])
  local ttl = int(2 * life)
  call('ZADD', QUEUE .. key, ticket, waiter)
  call('ZADD', LAPSES .. key, int(now_ms + life), waiter)
  call('PEXPIRE', QUEUE .. key, ttl)
  call('PEXPIRE', LAPSES .. key, ttl)
  if call('ZADD', WAITING, int(now_ms + 2 * life), key) == 1 then
    for _, gone in ipairs(call('ZRANGEBYSCORE', WAITING, '-inf', int(now_ms))) do
      call('ZREM', WAITING, gone)
    end
  end
  call('PEXPIRE', WAITING, ttl)
  waiting, queued = true, nil
end

local function leave(key, waiter)
  if waiting and call('ZREM', QUEUE .. key, waiter) == 1 then
    call('ZREM', LAPSES .. key, waiter)
    return true
  end
end

local function drop_lapsed(key)
  for _, waiter in ipairs(call('ZRANGEBYSCORE', LAPSES .. key, '-inf', int(now_ms))) do
    call('ZREM', QUEUE .. key, waiter)
    call('ZREM', LAPSES .. key, waiter)
  end
end

-- The first live waiters with a ticket up to the given one.
local function front(key, ticket, count)
  if not waiting then
    return {}
  end
  drop_lapsed(key)
  return call('ZRANGEBYSCORE', QUEUE .. key, '-inf', ticket, 'LIMIT', '0', int(math.min(count, LONGEST_RUN)))
end

-- Returns the waiter that must be served before holder may take one of the key's places, and the
-- ms until it lapses.
local function ahead_of(key, holder, ticket, places)
  local me = waiter_of(holder)
  for position, waiter in ipairs(front(key, ticket, places)) do
    if waiter == me then
      return
    elseif class_of(waiter) ~= holder.class or position == math.min(places, LONGEST_RUN) then
      return waiter, (tonumber(call('ZSCORE', LAPSES .. key, waiter)) or now_ms) - now_ms
    end
  end
end

-- Tells the waiters whose turn it is, as far as the one named stop. This client's own hear in the reply.
local function wake(key, stop)
  local waiters = front(key, '+inf', 1)
  if not waiters[1] then
    return
  end
  local class = class_of(waiters[1])
  local places = math.max(room(read(key), class), resting[key] and 1 or 0)
  if places > 1 then
    waiters = front(key, '+inf', places)
  end
  for position, waiter in ipairs(waiters) do
    if position > places or waiter == stop or class_of(waiter) ~= class then
      return
    end
    local client = sub(waiter, 1, CLIENT_LENGTH)
    if client == ARGV[8] then
      report(0, 'wake', 0, waiter)
    else
      -- An ACL may deny the channel; the waiter then finds out by asking.
      try('PUBLISH', CHANNEL .. client, waiter)
    end
  end
end

