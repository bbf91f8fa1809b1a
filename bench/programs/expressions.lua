-- Builds expression trees, differentiates them and prints them to strings.
local function build(depth, seed)
  if depth == 0 then
    return seed % 3 == 0 and { op = "x" } or { op = "number", value = seed % 10 }
  end
  return { op = seed % 2 == 0 and "+" or "*", build(depth - 1, seed * 7 % 1009), build(depth - 1, seed * 11 % 1013) }
end

local function derive(node)
  if node.op == "+" then
    return { op = "+", derive(node[1]), derive(node[2]) }
  elseif node.op == "*" then
    return { op = "+", { op = "*", derive(node[1]), node[2] }, { op = "*", node[1], derive(node[2]) } }
  end
  return { op = "number", value = node.op == "x" and 1 or 0 }
end

local function show(node)
  if node[1] then
    return "(" .. show(node[1]) .. node.op .. show(node[2]) .. ")"
  end
  return tostring(node.value or node.op)
end

local recent, total = {}, 0
for seed = 1, 480 do
  local derivative = derive(build(8, seed))
  recent[seed % 40] = derivative
  total = total + #show(derivative)
end
print(total)
