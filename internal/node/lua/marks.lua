-- Token marks. examine has read the marks of this batch's buckets into record; the batch's end
-- writes those that rose.

local releases = tonumber(ARGV[5])
local bucket_base = 8 + 2 * releases
local buckets = tonumber(ARGV[6])
local raised, writes, written = {}, {}, 0

-- A proposal may run half a guard ahead of this node, so that a node which loses its marks is above
-- all of them when its guard ends.
local ceiling = now + (ARGV[1] == '0' and 5000000 or ARGV[1] * 500)

-- Stores token as the mark of the batch's nth bucket if it is above that mark and at most limit.
-- Returns the old mark otherwise.
local function stamp(n, token, limit)
  local bucket, number = ARGV[bucket_base + n], tonumber(token)
  local mark = raised[bucket] or tonumber(record[RECORD_FIELDS + n]) or 0
  if mark < floor then
    mark = floor
  end
  if number <= mark or number > limit then
    return mark
  end
  raised[bucket] = number
  writes[written + 1], writes[written + 2], written = bucket, token, written + 2
end

