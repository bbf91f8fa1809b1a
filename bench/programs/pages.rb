# Groups orders, copies them through Marshal and renders them to HTML.
def order(number)
  items = Array.new(4 + number % 8) { |i| "article #{(number * 31 + i) % 5003} in the catalogue's spring edition" }
  { id: number, customer: "customer-#{number % 997}", items: items, note: 'fragile ' * (number % 20) }
end

def render(order)
  "<section id=\"#{order[:id]}\"><ul>#{order[:items].map { |item| "<li>#{item.capitalize}</li>" }.join}</ul></section>"
end

total = (0...4).sum do |batch|
  orders = Marshal.load(Marshal.dump(Array.new(4000) { |i| order(batch * 4000 + i) }))
  orders.group_by { |entry| entry[:customer] }.sum { |_, group| group.map { |entry| render(entry) }.join("\n").size }
end
puts total
