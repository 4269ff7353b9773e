-- Token marks. Those that rise collect in writes, and the end of the batch stores them.

local writes, written = nil, 0
local ceiling, highest
local stamp -- nil while the batch needs no mark read

if buckets > 0 and floor then
  -- A proposal may run half a guard ahead of this node, so that a node which loses its marks is above
  -- all of them when its guard ends.
  ceiling = now + (ARGV[1] == '0' and 5000000 or ARGV[1] * 500)
  writes = {}
  local lowest = tonumber(ARGV[9])
  if lowest > top and lowest > floor and tonumber(ARGV[10]) <= ceiling then
    -- Every token is new whatever its name, and the highest is a mark for them all.
    highest = ARGV[10]
  else
    local marks, raised = call('HMGET', KEYS[1], unpack(ARGV, bucket_base + 1, bucket_base + buckets)), {}

    -- Makes token the mark of the batch's nth bucket if it is above that mark and at most limit.
    -- Returns the old mark otherwise.
    function stamp(n, token, limit)
      local bucket, number = ARGV[bucket_base + n], tonumber(token)
      local mark = raised[bucket] or tonumber(marks[n]) or 0
      if mark < floor then
        mark = floor
      end
      if number <= mark or number > limit then
        return mark
      elseif number > top then
        top, highest = number, token
      end
      raised[bucket] = number
      writes[written + 1], writes[written + 2], written = bucket, token, written + 2
    end
  end
end

