-- The plain renewals, each of one key. Those of lone holders are done here, and the others join owed.
local backed = false -- whether this batch backed a lease
if renewals > 0 and floor then
  local base = HEADER + 2 * releases
  local values = try('MGET', unpack(ARGV, base + 1, base + renewals))
  for i = 1, renewals do
    local key, value, ttl = ARGV[base + i], ARGV[base + renewals + i], ARGV[base + 2 * renewals + i]
    if values[i] ~= value then
      owed = owed or {}
      owed[#owed + 1] = {index = releases + i, kind = 'N', keys = {key}, value = value, ttl = ttl}
    else
      backed = true
      if call('PTTL', key) < tonumber(ttl) then
        call('PEXPIRE', key, ttl)
      end
    end
  end
end

