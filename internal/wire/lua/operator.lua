-- The operations for people who run the system. Inspect and Health change nothing.

-- Returns each holder with its time left.
local function holders_of(lock)
  if not lock.group then
    return lock.lone and {lock.lone} or {}, {call('PTTL', lock.key)}
  end
  local holders, lefts = {}, {}
  local live = call('ZRANGEBYSCORE', EXPIRIES .. lock.key, int(now_ms), '+inf', 'WITHSCORES')
  for i = 1, #live, 2 do
    local holder = member(lock.key, live[i])
    if holder then
      holders[#holders + 1], lefts[#lefts + 1] = holder, live[i + 1] - now_ms
    end
  end
  return holders, lefts
end

-- Inspect: the number of waiters, then what occupies the key and its time left, for each holder.
function operations.I(op)
  local lock = peek(op.keys[1])
  local fields = {int(waiting and call('ZCOUNT', LAPSES .. lock.key, '(' .. int(now_ms), '+inf') or 0)}
  local holders, lefts = holders_of(lock)
  for i, holder in ipairs(lock.foreign and {lock} or holders) do
    fields[2 * i], fields[2 * i + 1] = holder.foreign or encode(holder), int(lefts[i])
  end
  return 'done', 0, fields
end

-- Revoke: make the holders whose owners are listed in value unrenewable. A key stays for as long as it could
-- still be valid, which is at most the guard that it was granted under. With from, remove it at once.
function operations.V(op)
  local lock, status = read(op.keys[1]), 'gone'
  local guard = tonumber(call('HGET', KEYS[1], 'guard')) or 0
  for owner in string.gmatch(op.value, '%S+') do
    local holder = holder_of(lock, owner)
    if holder and (op.from ~= '' or holder.state == '~') then
      remove(lock, holder)
      unsettled[lock.key], status = true, nil
    elseif holder then
      local left = time_left(lock, holder) + 1
      holder.state, status = '!', nil
      store(lock, holder, guard > 0 and math.min(left, guard) or left, holder)
    end
  end
  return status
end

-- Health: two sections of INFO, the highest token mark, and then the name and error of each command
-- that fails. Each is tried in a form that does nothing, on a key that does not exist.
function operations.H(op)
  local function info(section)
    local text = try('INFO', section)
    return type(text) == 'string' and text or ''
  end
  local fields = {info('server'), info('memory'), call('HGET', KEYS[1], 'top') or '0'}
  local key, side = op.keys[1], '__redlock:probe'
  for _, probe in ipairs({
    {'GET', key}, {'MGET', key}, {'EXISTS', side}, {'TYPE', key}, {'PTTL', key},
    {'SET', side, '', 'XX'}, {'DEL', side}, {'PEXPIRE', side, '1'},
    {'HSET', side, 'an', 'odd', 'count'}, {'HDEL', side, ''},
    {'ZADD', side, 'XX', '0', ''}, {'ZREM', side, ''}, {'ZCARD', side}, {'ZSCORE', side, ''}, {'ZCOUNT', side, '0', '0'},
    {'ZRANGE', side, '0', '0'}, {'ZRANGEBYSCORE', side, '0', '0'},
    {'SETBIT', side, 'no offset', '0'}, {'GETBIT', side, '0'}, {'BITPOS', side, '0'},
    {'PUBLISH', CHANNEL .. ARGV[8], 'probe'},
  }) do
    local result = try(unpack(probe))
    if type(result) == 'table' and result.err then
      fields[#fields + 1] = probe[1]
      fields[#fields + 1] = result.err
    end
  end
  return 'done', 0, fields
end

