-- The operations that look at who holds a key.

function places_in(key, class)
  return room(read(key), class)
end

local function leave(key, waiter)
  return waiting and dequeue(key, waiter)
end

-- Returns the waiter that must be served before op's may take one of the key's places, and the ms until
-- it lapses.
local function ahead_of(key, op, class, places)
  local me = waiter_of(op.value)
  for position, waiter in ipairs(front(key, op.ticket == '0' and '+inf' or op.ticket, places)) do
    if waiter == me then
      return
    elseif sub(waiter, WAITER_LENGTH + 1) ~= class or position == math.min(places, LONGEST_RUN) then
      return waiter, (tonumber(call('ZSCORE', LAPSES .. key, waiter)) or now_ms) - now_ms
    end
  end
end

-- Stores the token for every key, and returns the highest mark that refused it.
local function stamp_all(op, limit)
  local obstacle
  for i = op.bucket + 1, op.bucket + #op.keys do
    if stamp then
      local mark = stamp(i, op.token, limit)
      obstacle = mark and math.max(mark, obstacle or 0) or obstacle
    else
      writes[written + 1], writes[written + 2], written = ARGV[bucket_base + i], highest, written + 2
    end
  end
  backed = true
  return obstacle
end

-- Returns what keeps me from the key, and the ms until it goes by itself (-1 for never).
local function obstacle(lock, me, op)
  local places = room(lock, me.class)
  if places > 0 then
    local waiter, left = ahead_of(lock.key, op, me.class, places)
    if waiter and left > 2 * PLACE_LIFE then
      -- It polls seldom, and nobody has told it that the key is free. Waking it cuts its time short.
      unsettled[lock.key], left = true, PLACE_LIFE
    end
    return waiter and 'waiter ' .. waiter, left
  elseif lock.group and lock.class == me.class then
    return occupant(lock), next_expiry(lock)
  end
  return occupant(lock), call('PTTL', lock.key)
end

-- A waiter for several keys stands only in the queue of the one that blocks it. If it reserved the
-- free ones too, a holder of one that asks for another would wait behind it for ever.
local function queue_on(op, blocked)
  local waiter = waiter_of(op.value)
  for i, key in ipairs(op.keys) do
    if i == blocked then
      join(key, waiter, op.ticket)
    elseif leave(key, waiter) then
      unsettled[key] = true
    end
  end
end

-- Acquire all the keys or none. With a ticket, queue on failure. With from, take that holder's place.
function operations.A(op)
  if reply[2] ~= 'ready' then
    return
  end
  local me, locks, olds = parse(op.value), {}, {}
  for i, key in ipairs(op.keys) do
    local lock = read(key)
    local old = holder_of(lock, me.owner) or op.from ~= '' and holder_of(lock, parse(op.from).owner)
    if old and old.state ~= '+' or not old and op.from ~= '' then
      return 'gone'
    elseif not old then
      local what, left = obstacle(lock, me, op)
      if what then
        if op.ticket ~= '0' then
          queue_on(op, i)
        end
        return 'busy', left, i .. ' ' .. what
      end
    end
    locks[i], olds[i] = lock, old
  end
  for i, lock in ipairs(locks) do
    local old, ttl = olds[i], tonumber(op.ttl)
    if old then
      -- A bid that runs twice shortens nothing. A detached holder's time is no longer needed.
      me.slot, ttl = old.slot, old.owner == me.owner and math.max(ttl, time_left(lock, old) + 1) or ttl
    elseif me.slot then
      me.slot = free_slot(lock, me.class, me.slot)
    end
    store(lock, me, ttl, old)
    leave(lock.key, waiter_of(op.value))
  end
  local mark = stamp_all(op, ceiling)
  if mark or not me.slot then
    return mark and 'unstamped', mark, me.slot and int(me.slot)
  end
  -- The client hears how many permits are left once every waiter has one. A permit that is about to expire
  -- wakes nobody, so it counts too: the next call then asks, and learns when.
  local lock = locks[1]
  local spare = room(lock, me.class) - (waiting and call('ZCARD', QUEUE .. lock.key) or 0)
  if spare < 1 and lock.group and next_expiry(lock) < PLACE_LIFE then
    spare = 1
  end
  return 'permit', spare, int(me.slot)
end

-- Keeps me on one key. Returns a status unless the key already had me.
local function keep(key, me, value, ttl, restore)
  if try('GET', key) == value then
    if call('PTTL', key) < ttl then
      call('PEXPIRE', key, int(ttl))
    end
    return
  end
  local lock = read(key)
  local old = holder_of(lock, me.owner)
  if old and old.state == '!' then
    return 'revoked'
  elseif old and old.state == '~' then
    return 'gone'
  elseif old and old.slot == me.slot then
    if old.class == 'r' then
      me.class = 'r' -- a renewal from before a downgrade does not undo it
    elseif old.class ~= me.class then
      unsettled[key] = true
    end
    store(lock, me, math.max(ttl, time_left(lock, old) + 1), old)
    return
  elseif old then
    remove(lock, old) -- this node granted another slot than the majority did
  end
  if restore then
    if room(lock, me.class) > 0 and (not me.slot or free_slot(lock, me.class, me.slot) == me.slot) then
      store(lock, me, ttl)
    end
    if leave(key, waiter_of(value)) then
      unsettled[key] = true
    end
  end
  return 'gone'
end

local function renew(op, restore)
  if not floor then
    return
  end
  local me, status = parse(op.value), nil
  for _, key in ipairs(op.keys) do
    local outcome = keep(key, me, op.value, tonumber(op.ttl), restore)
    status = status == 'revoked' and status or outcome or status
  end
  backed = backed or restore or not status
  return status
end

-- Renew the keys that are still held. A node that votes does not put a missing key back unasked: if this
-- reply were lost, the client would never learn that it had been missing.
function operations.N(op)
  return renew(op, reply[2] ~= 'ready')
end

-- Store the token, if the keys are still held.
function operations.T(op)
  local status = renew(op, false)
  if floor and not status then
    stamp_all(op, math.huge)
  end
  return status
end

-- Restore: renew, and put the lease and its token back where there is room for it.
function operations.M(op)
  local status = renew(op, true)
  if floor then
    stamp_all(op, math.huge)
  end
  return status
end

-- Gives up the keys, but for the ttl ms that a minimum hold still has to run.
local function release(op)
  local me, rest, status = parse(op.value), tonumber(op.ttl), nil
  for _, key in ipairs(op.keys) do
    local lock = read(key)
    local old = holder_of(lock, me.owner)
    if not old then
      status = 'gone'
    elseif rest > 0 and old.state == '+' then
      old.state = '~'
      store(lock, old, rest, old)
      unsettled[key], resting[key] = true, true
    elseif rest == 0 or old.state == '!' then
      remove(lock, old)
      unsettled[key] = true
      status = old.state == '!' and 'gone' or status
    end
  end
  return status
end

-- Release, and leave the queues.
function operations.R(op)
  local status = release(op)
  for _, key in ipairs(op.keys) do
    if leave(key, waiter_of(op.value)) then
      unsettled[key] = true
    end
  end
  if status and reply[2] == 'unknown' then
    -- A missing key proves nothing on a guarded node, so the client needs to know.
    reply[2], reply[3], reply[4] = examine(call, try, find, sub, int, now, time[1], ARGV[1], false)
  end
  return status
end

-- Roll back: release, and keep any place in a queue. With from, give that holder its place back, for at
-- least ttl.
function operations.K(op)
  if op.from == '' then
    release(op)
    return
  end
  for _, key in ipairs(op.keys) do
    local lock, detached = read(key), parse(op.from)
    local old = holder_of(lock, parse(op.value).owner)
    if old then
      detached.state, detached.slot = old.state, old.slot
      store(lock, detached, math.max(tonumber(op.ttl), time_left(lock, old) + 1), old)
    end
  end
end

-- Release, and stand in the queue of the key numbered from. Only those ahead are woken: two waiters
-- that each get a minority would otherwise wake each other for as long as the holder stays.
function operations.Q(op)
  local blocked = tonumber(op.from)
  local key = op.keys[blocked]
  local before = unsettled[key]
  release(op)
  queue_on(op, blocked)
  if not before and unsettled[key] then
    unsettled[key] = waiter_of(op.value)
  end
end

-- Survey: is this node fresh, or did it skip its guard as one of a cohort?
function operations.U()
  if reply[2] == 'fresh' then
    return
  end
  local cohort = reply[2] == 'ready' and call('HGET', KEYS[1], 'cohort')
  return cohort and cohort ~= '' and 'done' or 'gone', 0, {cohort or ''}
end

-- Adopt: skip the guard as one of the cohort named by value, whose run_ids are in from. This
-- batch's reply still says 'fresh', so the node votes from the next one.
function operations.O(op)
  if reply[2] == 'fresh' and find(op.from, reply[4], 1, true) then
    call('HSET', KEYS[1], 'since', '0', 'floor', int(math.max(floor, now)), 'fresh', '0', 'cohort', op.value)
  end
end

-- Look: nothing but the node's fitness.
function operations.L() end

function need_operator()
  --[[operator]]
end

