// A program with a use after free, for the walk-through in docs/debugging.md.
#include <cstdio>
#include <vector>

struct Item {
  long price, count;
};

struct Basket {
  std::vector<Item> items;

  Item &add(long price) {
    items.push_back({price, 1});
    return items.back();
  }
};

void buy_pair(Basket &basket) {
  Item &shoes = basket.add(80);
  basket.add(5);
  shoes.count = 2;
}

int main() {
  Basket basket;
  buy_pair(basket);
  long total = 0;
  for (const Item &item : basket.items) total += item.price * item.count;
  std::printf("total %ld\n", total);
}
