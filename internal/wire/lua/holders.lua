-- Who holds a key. A lone holder of any kind is the key's own value:
--
--   redlock1 OWNER STATE CLASS[#SLOT] TOKEN LABEL     (no space between STATE and CLASS)
--
-- STATE is + (held), ! (revoked) or ~ (unlocked, within its minimum hold). CLASS is w (write),
-- r (read) or pN (one of N permits). With a second reader or permit the key becomes
-- 'redlock1 group CLASS' and the values move to side keys, where each expires on its own.

local MEMBERS, EXPIRIES, SLOTS = '__redlock:members:', '__redlock:expiries:', '__redlock:slots:'

local function parse(value)
  local owner, state, class, slot, rest = match(value, '^redlock1 (%S+) ([+!~])([wrp]%d*)#?(%d*) (.*)$')
  return owner and {owner = owner, state = state, class = class, slot = tonumber(slot), rest = rest}
end

local function encode(holder)
  return 'redlock1 ' .. holder.owner .. ' ' .. holder.state .. holder.class
    .. (holder.slot and '#' .. holder.slot or '') .. ' ' .. holder.rest
end

local function capacity(class)
  return class == 'w' and 1 or class == 'r' and math.huge or tonumber(sub(class, 2))
end

local function forget_member(key, holder)
  call('ZREM', EXPIRIES .. key, holder.owner)
  call('HDEL', MEMBERS .. key, holder.owner)
  if holder.slot then
    call('SETBIT', SLOTS .. key, int(holder.slot), '0')
  end
end

local function member(key, owner)
  local value = call('HGET', MEMBERS .. key, owner)
  return value and parse(value)
end

-- Returns {key, count} and, unless the key is free, one of lone, group and foreign.
local function peek(key)
  local value = try('GET', key)
  if not value then
    return {key = key, count = 0}
  elseif type(value) == 'table' then
    if not find(value.err, 'WRONGTYPE', 1, true) then
      error(value.err, 0)
    end
    return {key = key, count = 1, foreign = 'type ' .. call('TYPE', key).ok}
  end
  local class = match(value, '^redlock1 group ([rp]%d*)$')
  if class then
    return {key = key, count = call('ZCARD', EXPIRIES .. key), class = class, group = true}
  end
  local lone = parse(value)
  if lone then
    return {key = key, count = 1, class = lone.class, lone = lone}
  end
  -- Another client's value is its proof of ownership, so only a digest leaves the node.
  return {key = key, count = 1, foreign = 'foreign ' .. sub(redis.sha1hex(sub(value, 1, 256)), 1, 12)}
end

local function dissolve(lock)
  local key = lock.key
  call('DEL', key, MEMBERS .. key, EXPIRIES .. key, SLOTS .. key)
  lock.count, lock.class, lock.group, lock.lone = 0, nil, nil, nil
end

-- Like peek, after dropping the members that have expired.
local function read(key)
  local lock = peek(key)
  if lock.group then
    for _, owner in ipairs(call('ZRANGEBYSCORE', EXPIRIES .. key, '-inf', '(' .. int(now_ms))) do
      forget_member(key, member(key, owner) or {owner = owner})
      lock.count = lock.count - 1
    end
    if lock.count == 0 then
      dissolve(lock)
    end
  end
  return lock
end

local function holder_of(lock, owner)
  if lock.group then
    return member(lock.key, owner)
  end
  return lock.lone and lock.lone.owner == owner and lock.lone
end

local function time_left(lock, holder)
  if lock.group then
    return (tonumber(call('ZSCORE', EXPIRIES .. lock.key, holder.owner)) or now_ms) - now_ms
  end
  return call('PTTL', lock.key)
end

-- The ms until the first of a group's members expires.
local function next_expiry(lock)
  return tonumber(call('ZRANGE', EXPIRIES .. lock.key, '0', '0', 'WITHSCORES')[2]) - now_ms
end

-- Makes a group's keys last exactly as long as its last member.
local function fit_group(lock)
  local key = lock.key
  local ttl = int(tonumber(call('ZRANGE', EXPIRIES .. key, '-1', '-1', 'WITHSCORES')[2]) - now_ms + 1)
  call('PEXPIRE', key, ttl)
  call('PEXPIRE', MEMBERS .. key, ttl)
  call('PEXPIRE', EXPIRIES .. key, ttl)
  if lock.class ~= 'r' then
    call('PEXPIRE', SLOTS .. key, ttl)
  end
end

local function store_member(key, holder, ttl)
  call('HSET', MEMBERS .. key, holder.owner, encode(holder))
  call('ZADD', EXPIRIES .. key, int(now_ms + ttl), holder.owner)
  if holder.slot then
    call('SETBIT', SLOTS .. key, int(holder.slot), '1')
  end
end

-- Stores holder for ttl ms, in place of old if there is one.
local function store(lock, holder, ttl, old)
  local key = lock.key
  ttl = math.max(ttl, 1)
  if lock.count == 0 or (old and lock.lone) then
    call('SET', key, encode(holder), 'PX', int(ttl))
    lock.count, lock.class, lock.lone = 1, holder.class, holder
    return
  end
  if lock.lone then
    call('DEL', MEMBERS .. key, EXPIRIES .. key, SLOTS .. key)
    if holder.slot then
      -- Sized once, so that BITPOS never starts past the end.
      call('SETBIT', SLOTS .. key, int(capacity(lock.class) + 8), '0')
    end
    -- Before Redis 7.2, PTTL counts from this instant and not from the start of the script.
    local left, clock = call('PTTL', key), call('TIME')
    store_member(key, lock.lone, left + 1 + clock[1] * 1000 + math.floor(clock[2] / 1000) - now_ms)
    call('SET', key, 'redlock1 group ' .. lock.class, 'KEEPTTL')
    lock.group, lock.lone = true, nil
  end
  if not old then
    lock.count = lock.count + 1
  elseif old.owner ~= holder.owner then
    forget_member(key, old)
  end
  store_member(key, holder, ttl)
  fit_group(lock)
end

local function remove(lock, holder)
  lock.count = lock.count - 1
  if lock.count == 0 then
    dissolve(lock)
  else
    forget_member(lock.key, holder)
    fit_group(lock)
  end
end

-- How many more holders of class the key admits.
local function room(lock, class)
  if lock.count > 0 and lock.class ~= class then
    return 0
  end
  return capacity(class) - lock.count
end

-- The first free slot from wanted on, going round. There must be room.
local function free_slot(lock, class, wanted)
  local limit = capacity(class)
  if not lock.group then
    return lock.lone and lock.lone.slot == wanted and (wanted + 1) % limit or wanted
  end
  local slots, next_byte = SLOTS .. lock.key, math.floor(wanted / 8) + 1
  for slot = wanted, math.min(next_byte * 8, limit) - 1 do
    if call('GETBIT', slots, int(slot)) == 0 then
      return slot
    end
  end
  local slot = call('BITPOS', slots, '0', int(next_byte))
  return slot >= 0 and slot < limit and slot or call('BITPOS', slots, '0')
end

-- Says what occupies the key.
local function occupant(lock)
  return lock.foreign or lock.group and 'group ' .. lock.class or encode(lock.lone)
end

