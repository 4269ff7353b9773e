-- The restart guard. The record is a hash of:
--   format    the version of everything this script stores
--   identity  run_id, master_replid and evicted_keys when the record was last right
--   since     when a loss of data was noticed, in µs; the node votes from since + guard
--   guard     the guard in use, in ms
--   used      when that guard last backed a lease, in whole seconds
--   fresh     '1' if the record began on a server that showed no sign of having lost anything
--   cohort    the set of fresh nodes with which this one skipped its guard
--   floor     no token at or below it is new
--   0..4095   for the names of each bucket, a mark at or above every token stored
--   top       the highest of those marks

-- Returns the node's fitness, the number that goes with it and its run_id; then, if it is ready or
-- guarded, its floor and top. Only a vote changes the record. It takes all it needs as arguments,
-- because each captured variable would be an allocation in every batch.
local function examine(call, try, find, sub, int, now, seconds, guard_ms, voting)
  local function field(text, label)
    local _, last = string.find(text, label, 1, true)
    return last and string.sub(text, last + 1, string.find(text, '\r', last, true) - 1) or ''
  end

  local key, guard = KEYS[1], guard_ms * 1000
  local server, replication, stats = try('INFO', 'server'), try('INFO', 'replication'), try('INFO', 'stats')
  local run_id, evicted, identity = '', '', ''
  if type(server) == 'string' and type(replication) == 'string' and type(stats) == 'string' then
    run_id, evicted = field(server, 'run_id:'), field(stats, 'evicted_keys:')
    if field(replication, 'role:') == 'slave' then
      return 'replica', 0, run_id
    end
    identity = run_id .. ' ' .. field(replication, 'master_replid:') .. ' ' .. evicted
  end
  if guard > 0 and (run_id == '' or evicted == '') then
    return 'blind', 0, run_id
  end

  local version, known, since, in_use, floor, top =
    unpack(call('HMGET', key, 'format', 'identity', 'since', 'guard', 'floor', 'top'))
  if version and version ~= '1' then
    return 'newer', tonumber(version) or 0, run_id
  end
  since, floor, top = tonumber(since), tonumber(floor) or 0, tonumber(top) or 0
  local fresh

  if known ~= identity then
    since, in_use = now, in_use or guard_ms
    fresh = evicted == '0'
      and sub(known or '', 1, #run_id) ~= run_id
      -- Uptime is in whole seconds and can overstate by one.
      and ((tonumber(field(server, 'uptime_in_seconds:')) or 0) - 1) * 1000000 > guard
      and not find(field(replication, 'master_replid2:'), '[^0]')
    if fresh then
      local commands = call('INFO', 'commandstats')
      fresh = not (find(commands, 'cmdstat_flush', 1, true) or find(commands, 'cmdstat_swapdb', 1, true))
    end
    if voting then
      call('HSET', key, 'format', '1', 'identity', identity, 'since', int(since), 'guard', in_use,
        'used', seconds, 'fresh', fresh and '1' or '0', 'cohort', '')
    end
  elseif since > now then
    -- The clock went back. Without this the node would stay guarded for the whole step.
    since, floor = now, math.max(floor, since)
    if voting then
      call('HSET', key, 'since', int(since), 'floor', int(floor))
    end
  end

  if in_use ~= guard_ms then
    local old = in_use * 1000
    if old > 0 and now < ((tonumber(call('HGET', key, 'used')) or seconds) + 1) * 1000000 + old then
      return 'mismatch', old / 1000, run_id
    end
    fresh, floor = false, math.max(floor, since + old)
    if voting then
      call('HSET', key, 'guard', guard_ms, 'used', seconds, 'floor', int(floor), 'fresh', '0', 'cohort', '')
    end
  end

  local ready = since + guard
  if now < ready then
    fresh = fresh or fresh == nil and call('HGET', key, 'fresh') == '1'
    return fresh and 'fresh' or 'guarded', math.ceil((ready - now) / 1000), run_id, floor, top
  end
  return 'ready', 0, run_id, ready > floor and ready or floor, top
end

local floor, top
if duty ~= '-' then
  reply[2], reply[3], reply[4], floor, top = examine(call, try, find, sub, int, now, time[1], ARGV[1], duty == 'v')
  if reply[2] == 'newer' then
    return reply
  end
end

