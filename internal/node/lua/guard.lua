-- The restart guard. The record is a hash of:
--   format    the version of everything this script stores
--   identity  run_id, master_replid and evicted_keys when the record was last right
--   since     when a loss of data was noticed, in µs; the node votes from since + guard
--   guard     the guard in use, in ms
--   used      when that guard last backed a lease, in µs
--   floor     no token at or below it is new
--   fresh     '1' if the record began on a server that showed no sign of having lost anything
--   cohort    the set of fresh nodes with which this one skipped its guard
--   0..4095   the highest token stored for the names of each bucket

local RECORD_FIELDS = 6
local record, floor

local function info_field(text, label)
  local _, last = find(text, label, 1, true)
  return last and sub(text, last + 1, find(text, '\r', last, true) - 1) or ''
end

-- Returns the node's fitness and the number that goes with it. Only a vote changes the record.
local function examine(voting, first_bucket, last_bucket)
  local guard = tonumber(ARGV[1]) * 1000
  local server, replication, stats = try('INFO', 'server'), try('INFO', 'replication'), try('INFO', 'stats')
  local identity, evicted = '', ''
  if type(server) == 'string' and type(replication) == 'string' and type(stats) == 'string' then
    reply[4], evicted = info_field(server, '\nrun_id:'), info_field(stats, '\nevicted_keys:')
    if info_field(replication, '\nrole:') == 'slave' then
      return 'replica', 0
    end
    identity = reply[4] .. ' ' .. info_field(replication, '\nmaster_replid:') .. ' ' .. evicted
  end
  if guard > 0 and (reply[4] == '' or evicted == '') then
    return 'blind', 0
  end

  record = call('HMGET', KEYS[1], 'format', 'identity', 'since', 'guard', 'floor', 'fresh',
    unpack(ARGV, first_bucket, last_bucket))
  if record[1] and record[1] ~= '1' then
    return 'newer', tonumber(record[1]) or 0
  end
  local since, fresh = tonumber(record[3]), record[6] == '1'
  floor = tonumber(record[5]) or 0

  if record[2] ~= identity then
    since = now
    fresh = evicted == '0'
      and sub(record[2] or '', 1, #reply[4]) ~= reply[4]
      -- Uptime is in whole seconds and can overstate by one.
      and ((tonumber(info_field(server, '\nuptime_in_seconds:')) or 0) - 1) * 1000000 > guard
      and not find(info_field(replication, '\nmaster_replid2:'), '[^0]')
    if fresh then
      local commands = call('INFO', 'commandstats')
      fresh = not (find(commands, 'cmdstat_flush', 1, true) or find(commands, 'cmdstat_swapdb', 1, true))
    end
    record[4] = record[4] or ARGV[1]
    if voting then
      call('HSET', KEYS[1], 'format', '1', 'identity', identity, 'since', int(since), 'guard', record[4],
        'used', int(now), 'fresh', fresh and '1' or '0', 'cohort', '')
    end
  elseif since > now then
    -- The clock went back. Without this the node would stay guarded for the whole step.
    since, floor = now, math.max(floor, since)
    if voting then
      call('HSET', KEYS[1], 'since', int(since), 'floor', int(floor))
    end
  end

  if record[4] ~= ARGV[1] then
    local old = tonumber(record[4]) * 1000
    if old > 0 and now < (tonumber(call('HGET', KEYS[1], 'used')) or now) + old then
      return 'mismatch', old / 1000
    end
    fresh, floor = false, math.max(floor, since + old)
    if voting then
      call('HSET', KEYS[1], 'guard', ARGV[1], 'used', int(now), 'floor', int(floor), 'fresh', '0', 'cohort', '')
    end
  end

  local ready = since + guard
  if now < ready then
    return fresh and 'fresh' or 'guarded', math.ceil((ready - now) / 1000)
  end
  if ready > floor then
    floor = ready
  end
  return 'ready', 0
end

