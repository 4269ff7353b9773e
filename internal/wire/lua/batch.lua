-- Runs the operations. Redis builds a script's functions anew on every run, so the common cases are done
-- in line, and the functions for the others are built only when one is needed.

local STATE, TOKEN = 38, ' (%d+)' -- where a value has its state, and the token that follows
local ready, kinds, byte = reply[2] == 'ready', ARGV[4], string.byte
local at, bucket, ttl = bucket_base + buckets, 0, nil
local run, wake_unsettled

for i = owed and 1 - #owed or 1, #kinds do
  local index, kind, op = releases + renewals + i, i > 0 and byte(kinds, i), nil
  if not kind then
    op = owed[#owed + i]
    index = op.index
  elseif kind >= 97 then
    --[[plain]]
  else
    --[[general]]
  end

  if op then
    if not run then
      run, wake_unsettled = (function()
        --[[queue]]
      end)()
    end
    run(index, op)
  end
end

if written > 0 and highest then
  call('HSET', KEYS[1], 'used', time[1], 'top', highest, unpack(writes))
elseif written > 0 then
  call('HSET', KEYS[1], 'used', time[1], unpack(writes))
elseif backed then
  call('HSET', KEYS[1], 'used', time[1])
end
if run and waiting then
  wake_unsettled()
end
return reply
