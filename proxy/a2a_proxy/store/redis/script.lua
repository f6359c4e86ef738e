-- Runs a batch of jobs, as jobs.py writes them, and returns a result or an error for each.
-- ARGV[1] is JSON: [[number of keys, number of bytes, [[operation, argument, ...], ...]], ...].
-- KEYS holds the jobs' keys, and ARGV[2] their bytes, in the order of use.

local call = redis.call
local keys_used, bytes_used = 0, 0

local function next_key()
  keys_used = keys_used + 1
  return KEYS[keys_used]
end

local function next_bytes(count)
  bytes_used = bytes_used + count
  return ARGV[2]:sub(bytes_used - count + 1, bytes_used)
end

local function integer(number)
  return string.format('%d', number)
end

local function outlive(key, ttl)
  if call('PTTL', key) < ttl then call('PEXPIRE', key, integer(ttl)) end
end

-- a + sign * b, for decimal strings of any length, or nil if that is below zero.
-- Floats are exact for 14 digits at a time.
local function add(a, b, sign)
  local width = (math.floor(math.max(#a, #b) / 14) + 1) * 14
  a, b = ('0'):rep(width - #a) .. a, ('0'):rep(width - #b) .. b
  local sum, carry = '', 0
  for at = width - 13, 1, -14 do
    local part = tonumber(a:sub(at, at + 13)) + sign * tonumber(b:sub(at, at + 13)) + carry
    carry = part < 0 and -1 or part >= 1e14 and 1 or 0
    sum = string.format('%014d', part - carry * 1e14) .. sum
  end
  if carry == 0 then return sum:match('^0*(%d+)$') end
end

-- A check changes nothing. It returns true and what its write needs, or false and the seconds to wait.
local check = {}

function check.absent(key)
  return call('EXISTS', key) == 0
end

check.once = check.absent

function check.own(key, _, _, prefix)
  local owner = call('GET', key)
  return not owner or owner:sub(1, #prefix) == prefix, owner
end

function check.rate(key, count, period)
  local time = call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  local tokens, old = count, call('GET', key)
  if old then
    local left, at = old:match('(%S+) (%S+)')
    tokens = math.min(count, left + math.max(0, now - at) * count / period)
  end
  if tokens >= 1 then return true, string.format('%.17g %d', tokens - 1, now) end
  return false, (count > 0 and (1 - tokens) / count or 1) * period / 1000
end

function check.spend(key, units, limit)
  local total = add(call('GET', key) or '0', units, 1)
  return add(limit, total, -1) ~= nil, total
end

-- Operations on one key. Each gets the key, what its check found, and its arguments.
local on_key = {}

function on_key.absent() end

function on_key.once(key, _, ttl)
  call('SET', key, '1', 'PX', integer(ttl))
end

function on_key.own(key, owner, value, ttl)
  if not owner then call('SET', key, value, 'PX', integer(ttl)) end
end

function on_key.rate(key, bucket, _, period)
  call('SET', key, bucket, 'PX', integer(period))
end

function on_key.spend(key, total, _, _, ttl)
  call('SET', key, total, 'KEEPTTL')
  outlive(key, ttl)
end

function on_key.refund(key, _, units)
  local total = call('GET', key)
  if total then call('SET', key, add(total, units, -1) or '0', 'KEEPTTL') end
end

function on_key.keep(key, _, value, ttl)
  if not call('SET', key, value, 'NX', 'PX', integer(ttl)) then call('PEXPIRE', key, integer(ttl)) end
end

function on_key.put(key, _, value, ttl)
  if ttl then call('SET', key, value, 'PX', integer(ttl)) else call('SET', key, value) end
end

function on_key.put_fields(key, _, fields, ttl)
  local life = call('PTTL', key) -- read first: the map may be empty for a moment, and lose it
  for field, value in pairs(fields) do
    if value == cjson.null then call('HDEL', key, field) else call('HSET', key, field, value) end
  end
  outlive(key, math.max(life, ttl))
end

function on_key.count(key, _, fields, ttl)
  for field, more in pairs(fields) do call('HINCRBY', key, field, more) end
  outlive(key, ttl)
end

function on_key.delete(key)
  call('DEL', key)
end

function on_key.get(key)
  return call('GET', key)
end

function on_key.get_or_put(key, _, value)
  return call('GET', key) or (call('SET', key, value) and value)
end

function on_key.fields(key)
  return call('HGETALL', key)
end

function on_key.field_names(key)
  return call('HKEYS', key)
end

-- Operations on a chain. Each gets its stream, its label index, its shard's list of chains, and its id.
local on_chain = {}

local function stream_id(at, seq)
  return string.format('%d-%d', at, seq)
end

-- Members of the index sort by label, then by position.
local function member(label, at, seq)
  return label .. ' ' .. struct.pack('>I7I7', at, seq)
end

function on_chain.append(stream, index, chains, id, lane, checkpoint_size, entries)
  local checkpoint = next_bytes(checkpoint_size)
  for _, entry in ipairs(entries) do
    local at, seq, size, one, two = unpack(entry)
    call('XADD', stream, stream_id(at, seq), 'r', next_bytes(size), 'a', one or '', 'b', two or '')
    if one then call('ZADD', index, 0, member(one, at, seq), 0, member(two or one, at, seq)) end
  end
  call('HSET', chains, id, lane .. ' ' .. checkpoint)
end

function on_chain.ends(stream, _, chains, id)
  local first = call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  local last = call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
  return first and { first[1], last[1], call('HGET', chains, id) } or false
end

-- Returns id, line, id, line, ... from `from` to `to`, either of which may be the later.
function on_chain.read(stream, index, _, _, from, to, limit, newest_first, label)
  local found = {}
  local function collect(entries)
    for _, entry in ipairs(entries) do
      found[#found + 1] = entry[1]
      found[#found + 1] = entry[2][2]
    end
  end
  if label == cjson.null then
    local range = newest_first and 'XREVRANGE' or 'XRANGE'
    collect(call(range, stream, stream_id(unpack(from)), stream_id(unpack(to)), 'COUNT', integer(limit)))
    return found
  end
  local range = newest_first and 'ZREVRANGEBYLEX' or 'ZRANGEBYLEX'
  from, to = '[' .. member(label, unpack(from)), '[' .. member(label, unpack(to))
  for _, match in ipairs(call(range, index, from, to, 'LIMIT', 0, integer(limit))) do
    local id = stream_id(struct.unpack('>I7I7', match:sub(-14)))
    collect(call('XRANGE', stream, id, id))
  end
  return found
end

function on_chain.trim(stream, index, chains, id, through, limit)
  local entries = call('XRANGE', stream, '-', stream_id(unpack(through)), 'COUNT', integer(limit))
  for _, entry in ipairs(entries) do
    local at, seq = entry[1]:match('(%d+)-(%d+)')
    call('ZREM', index, member(entry[2][4], at, seq), member(entry[2][6], at, seq))
  end
  local left = call('XLEN', stream) - #entries
  if left > 0 then
    call('XTRIM', stream, 'MAXLEN', integer(left))
  else
    call('DEL', stream, index)
    call('HDEL', chains, id)
  end
  return #entries
end

-- Returns 0 if there is nothing to say, {the index of the denied step, seconds to wait}, or {0, answer, ...}.
local function run(operations)
  local found = {}
  for i, operation in ipairs(operations) do
    local checker = check[operation[1]] -- steps come before segments, so step i has key i
    if checker then
      local passed, detail = checker(KEYS[keys_used + i], unpack(operation, 2))
      if not passed then return { i, operation[1] == 'rate' and tostring(detail) or '0' } end
      found[i] = detail
    end
  end
  local answers = { 0 }
  for i, operation in ipairs(operations) do
    local name, answer = operation[1], nil
    if on_key[name] then
      answer = on_key[name](next_key(), found[i], unpack(operation, 2))
    else
      answer = on_chain[name](next_key(), next_key(), next_key(), unpack(operation, 2))
    end
    answers[#answers + 1] = answer
  end
  return #answers > 1 and answers or 0
end

local results = {}
for i, job in ipairs(cjson.decode(ARGV[1])) do
  local keys_after, bytes_after = keys_used + job[1], bytes_used + job[2]
  local ok, result = pcall(run, job[3])
  if not ok and type(result) == 'string' then result = { err = result } end
  results[i] = result
  keys_used, bytes_used = keys_after, bytes_after
end
return results
