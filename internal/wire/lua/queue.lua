-- The waiters for a key: one sorted set orders them by ticket, another says when each lapses. This is
-- all that a lock needs to pass from one writer to the next.

local CHANNEL = '__redlock:wake:'
local CLIENT_LENGTH, WAITER_LENGTH = 16, 24
local LONGEST_RUN = 128 -- readers or permits looked at, and woken, at once

local PLACE_LIFE = tonumber(ARGV[7])

local now_ms = math.floor(now / 1000)
local unsettled = {} -- keys whose waiters may now have their turn: true, or the waiter to stop at
local resting = {} -- keys that will now expire sooner than their first waiter was told
local swept = {} -- keys whose lapsed waiters this batch has dropped

-- Each operation takes {kind, keys, value, ttl, token, ticket, from, bucket} and returns nothing for plain
-- success, or a status, a number and a text. Each may run twice with no harm.
local operations = {}

local function report(index, status, number, text)
  local n = #reply
  reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = index, status, number or 0, text or ''
end

local function drop_lapsed(key)
  if not swept[key] then
    swept[key] = true
    for _, waiter in ipairs(call('ZRANGEBYSCORE', LAPSES .. key, '-inf', int(now_ms))) do
      call('ZREM', QUEUE .. key, waiter)
      call('ZREM', LAPSES .. key, waiter)
    end
  end
end

-- Clients keep places for different lengths of time, so nothing here shortens what another has set.
local function join(key, waiter, ticket)
  drop_lapsed(key)
  local life, queue, lapses = PLACE_LIFE + ARGV[12], QUEUE .. key, LAPSES .. key
  local ttl = 2 * life
  call('ZADD', queue, ticket, waiter)
  call('ZADD', lapses, int(now_ms + life), waiter)
  if call('PTTL', queue) < ttl then
    call('PEXPIRE', queue, int(ttl))
    call('PEXPIRE', lapses, int(ttl))
  end
  if call('ZADD', WAITING, 'GT', int(now_ms + ttl), key) == 1 then
    for _, gone in ipairs(call('ZRANGEBYSCORE', WAITING, '-inf', int(now_ms), 'LIMIT', '0', '16')) do
      call('ZREM', WAITING, gone)
    end
  end
  if call('PTTL', WAITING) < ttl then
    call('PEXPIRE', WAITING, int(ttl))
  end
  waiting = true
  if queued then
    queued[key] = true
  end
end

-- The first live waiters with a ticket up to the given one.
local function front(key, ticket, count)
  if not waiting then
    return {}
  end
  drop_lapsed(key)
  return call('ZRANGEBYSCORE', QUEUE .. key, '-inf', ticket, 'LIMIT', '0', count == 1 and '1' or int(math.min(count, LONGEST_RUN)))
end

-- Join the queue of one key, and hear at once if it is free.
function operations.J(op)
  join(op.keys[1], waiter_of(op.value), op.ticket)
  unsettled[op.keys[1]] = true
end

-- The rest of a release, once the key has been freed or left to rest for ttl ms.
function operations.W(op)
  local key = op.keys[1]
  dequeue(key, waiter_of(op.value))
  unsettled[key], resting[key] = true, resting[key] or op.ttl ~= '0'
end

local places_in, need_operator -- functions of operations.lua

local function need_holders()
  if not places_in then
    --[[holders]]
  end
end

-- Tells the waiters whose turn it is, as far as the one named stop. This client's own hear in the reply.
local function wake(key, stop)
  local occupant = try('GET', key)
  local writing = type(occupant) == 'string' and find(occupant, '^redlock1 %S+ %+w ')
  local waiters = not writing and front(key, '+inf', 1)
  if not (waiters and waiters[1]) then
    return
  end
  local class, places = sub(waiters[1], WAITER_LENGTH + 1), 1
  if class ~= 'w' or occupant then
    need_holders()
    places = math.max(places_in(key, class), resting[key] and 1 or 0)
  end
  if places > 1 then
    waiters = front(key, '+inf', places)
  end
  for position, waiter in ipairs(waiters) do
    if position > places or waiter == stop or sub(waiter, WAITER_LENGTH + 1) ~= class then
      return
    end
    -- However seldom it polls, it must answer this in the usual time, or it may be dead.
    try('ZADD', LAPSES .. key, 'XX', 'LT', int(now_ms + PLACE_LIFE), waiter)
    local client = sub(waiter, 1, CLIENT_LENGTH)
    if client == ARGV[8] then
      report(0, 'wake', 0, waiter)
    else
      -- An ACL may deny the channel; the waiter then finds out by asking.
      try('PUBLISH', CHANNEL .. client, waiter)
    end
  end
end

