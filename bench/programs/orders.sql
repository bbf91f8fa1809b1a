-- Fills, indexes, joins and rewrites tables of an in-memory database.
CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, note TEXT);
INSERT INTO customers SELECT value, printf('customer-%d', value * 7919 % 10007) FROM generate_series(1, 5000);
INSERT INTO orders
  SELECT value, value * 31 % 5000 + 1, json_object('article', value % 977, 'text', printf('%.*c', value % 90, 'x'))
  FROM generate_series(1, 100000);
CREATE INDEX orders_by_customer ON orders(customer);
SELECT sum(length(articles)) FROM (
  SELECT group_concat(json_extract(note, '$.article')) AS articles
  FROM customers JOIN orders ON orders.customer = customers.id GROUP BY name);
UPDATE orders SET note = replace(upper(note), 'XXX', 'y') WHERE id % 2 = 0;
DELETE FROM orders WHERE id % 3 = 0;
SELECT count(DISTINCT note) FROM orders;
