-- Exercises most of the interpreter. Each part checks its results and adds them to a digest.
local digest = 0
local function note(...)
  for _, value in ipairs { ... } do
    for _, byte in ipairs { tostring(value):byte(1, -1) } do digest = (digest * 31 + byte) % 1000003 end
  end
end
local function same(got, wanted)
  if got ~= wanted then error(("%s is not %s"):format(got, wanted), 2) end
  note(got)
end
local seed = 7
local function random(limit)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 256 % limit + 1
end
local function part(name, body)
  body()
  print(("%s %d"):format(name, digest))
end

part("closures", function()
  local function counter(step)
    local total = 0
    return function() total = total + step return total end, function() return total end
  end
  for step = 1, 50 do
    local add, read = counter(step)
    for _ = 1, step do add() end
    same(read(), step * step)
  end
  local fibonacci = setmetatable({ [0] = 0, 1 }, { __index = function(known, n)
    known[n] = known[n - 1] + known[n - 2]
    return known[n]
  end })
  same(fibonacci[40], 102334155)
  local function descend(n, sum) if n == 0 then return sum end return descend(n - 1, sum + n) end
  same(descend(20000, 0), 200010000)
  same(select("#", table.unpack({}, 1, 9)), 9)
  local compiled = load("local a, b = ... for i = 1, 9 do if i == 4 then goto on end a = a * 2 ::on:: end return a ~ b")
  same(load(string.dump(compiled), "dump", "b")(3, 1), 769)
end)

part("strings", function()
  same(("flash"):rep(3, "-"):upper():reverse(), "HSALF-HSALF-HSALF")
  same(("a=1, bc=22"):gsub("(%a+)=(%d+)", "%2=%1"), "1=a, 22=bc")
  same(("f(a(b)c)d"):match("%b()"), "(a(b)c)")
  same(("THE (quick) fox"):find("%f[%l]%l+"), 6)
  same(("%5.2f|%-4d|%#x|%q|%e"):format(3.14159, 42, 255, "a\0b", 1234.5), ' 3.14|42  |0xff|"a\\0b"|1.234500e+03')
  same(utf8.len(utf8.char(72, 228, 8364, 128512)), 4)
  same(tonumber("zz", 36) + tonumber("0x10") + tonumber("2.5e2"), 1561.0)
  for _ = 1, 300 do
    local number, word = random(60000) - 30000, string.char(96 + random(26)):rep(random(60))
    local first, second, third = string.unpack("<i3s1d", string.pack("<i3s1d", number, word, number / 8))
    same(first, number) same(second, word) same(third * 8, number)
    for piece in ("%d %s"):format(number, word):gmatch("%S+") do note(#piece) end
  end
end)

part("tables", function()
  local list, sum = {}, 0
  for index = 1, 1500 do
    table.insert(list, random(index), random(9999))
  end
  for _, value in ipairs(list) do sum = sum + value end
  table.sort(list, function(a, b) return a > b end)
  for index = 2, #list do assert(list[index - 1] >= list[index]) end
  note(table.concat(list, ",", 1, 100))
  while #list > 0 do sum = sum - table.remove(list, random(#list)) end
  same(sum, 0)
  local map = {}
  for key = 1, 500 do map["k" .. key], map[key + 0.5] = key, key end
  for _, value in pairs(map) do sum = sum + value end
  same(sum, 250500)
  same(table.concat(table.move({ 1, 2, 3, 4 }, 1, 3, 2)), "1123")
  local Pair = {}
  local function pair(x, y) return setmetatable({ x, y }, Pair) end
  function Pair.__add(a, b) return pair(a[1] + b[1], a[2] + b[2]) end
  function Pair.__lt(a, b) return a[1] < b[1] end
  function Pair.__tostring(a) return a[1] .. ":" .. a[2] end
  same(tostring(pair(1, 2) + pair(3, 4)), "4:6")
  same(pair(1, 0) < pair(2, 0), true)
end)

part("math", function()
  for step = 1, 200 do
    local x = step / 7
    local errors = { math.sin(x) ^ 2 + math.cos(x) ^ 2 - 1, math.log(math.exp(x)) - x, math.sqrt(x) ^ 2 - x,
      math.tan(math.atan(x)) - x, math.asin(1 / step) + math.acos(1 / step) - math.pi / 2, 10 ^ math.log(x, 10) - x }
    for _, wrong in ipairs(errors) do assert(math.abs(wrong) < 1e-9) end
    note(("%.6f"):format(math.sin(x) * x ^ 1.5), math.floor(x), math.ceil(x), math.fmod(step, 7))
  end
  same(math.maxinteger + 1 == math.mininteger, true)
  same((-7 // 2) * 10 + -7 % 2, -39)
  same((1 << 62) // 1000000007 >> 20, 4398)
  same(math.tointeger(2 ^ 20) & 0xff0000 | 5, 1048581)
end)

part("coroutines", function()
  local function numbers() return coroutine.wrap(function() for n = 2, 150 do coroutine.yield(n) end end) end
  local function without(prime, source)
    return coroutine.wrap(function() for n in source do if n % prime ~= 0 then coroutine.yield(n) end end end)
  end
  local source, count = numbers(), 0
  for prime in function() return source() end do
    source, count = without(prime, source), count + 1
    note(prime)
  end
  same(count, 35)
  local worker = coroutine.create(function(a) return pcall(function() error({ a + coroutine.yield(a) }) end) end)
  same(select(2, coroutine.resume(worker, 5)), 5)
  same(select(3, coroutine.resume(worker, 6))[1], 11)
  same(coroutine.status(worker), "dead")
end)

part("errors", function()
  local faults = { function() return nil + 1 end, function() return #5 end, function() return 1 // 0 end,
    function() return {} < {} end, function() string.rep() end, function() return ("x"):find("[") end }
  for _, fault in ipairs(faults) do
    local is_fine, message = pcall(fault)
    same(is_fine, false)
    note(message)
  end
  local closed = 0
  local function nest(depth)
    local _ <close> = setmetatable({}, { __close = function() closed = closed + 1 end })
    if depth == 0 then error("bottom", 0) end
    error(select(2, pcall(nest, depth - 1)), 0)
  end
  same(select(2, xpcall(nest, string.upper, 30)), "BOTTOM")
  same(closed, 31)
  note(select(2, load("x = = 1", "=text")))
end)

part("collection", function()
  for _, mode in ipairs { "generational", "incremental" } do
    collectgarbage(mode)
    local weak, kept, finalised = setmetatable({}, { __mode = "v" }), {}, 0
    local mortal = { __gc = function() finalised = finalised + 1 end }
    local function fill()
      for index = 1, 3000 do
        weak[index] = setmetatable({ ("x"):rep(index % 200) }, mortal)
        if index % 100 == 0 then kept[#kept + 1] = weak[index] end
      end
    end
    fill()
    collectgarbage()
    collectgarbage()
    local left = 0
    for _ in pairs(weak) do left = left + 1 end
    same(left, #kept)
    same(finalised, 2970)
  end
end)
