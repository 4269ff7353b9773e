-- Reads any other operation: the number of keys, the keys, value, ttl, token, ticket, from. It sets op
-- for whatever is left after two shortcuts.

local letter, first, last = sub(kinds, i, i), at + 2, at + 1 + ARGV[at + 1]
local key, value, life, from, first_bucket = ARGV[first], ARGV[last + 1], ARGV[last + 2], ARGV[last + 5], bucket
at = last + 5
if letter == 'A' or letter == 'T' or letter == 'M' then
  bucket = bucket + last - first + 1
end

-- Several free keys are taken at once. If a SET fails, the general operation finds out why.
local taken = letter == 'A' and ready and from == '' and not stamp and try('EXISTS', unpack(ARGV, first, last)) == 0
for k = first, waiting and last or 0 do
  taken = taken and not has_queue(queued, ARGV[k])
end
for k = first, taken and last or 0 do
  taken = taken and try('SET', ARGV[k], value, 'PX', life).ok
  writes[written + 1], writes[written + 2], written = ARGV[bucket_base + first_bucket + k - first + 1], highest, written + 2
end

-- A lone holder is released at once. Into a minimum hold, that changes only its state.
local released = letter == 'R' and first == last and try('GET', key) == value
if released and life == '0' then
  released = try('DEL', key) == 1
elseif released then
  released = try('SET', key, sub(value, 1, STATE - 1) .. '~' .. sub(value, STATE + 1), 'PX', life).ok
end
if released then
  op = waiting and (not queued or queued[key]) and {kind = 'W', keys = {key}, value = value, ttl = life}
elseif not taken then
  op = {kind = letter, keys = {unpack(ARGV, first, last)}, value = value, ttl = life,
    token = ARGV[last + 3], ticket = ARGV[last + 4], from = from, bucket = first_bucket}
end
