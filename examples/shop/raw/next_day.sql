-- One more day of made-up trading. Every value follows from an id, so a load is repeatable.
set variable today = (select coalesce(max(placed_at)::date + 1, date '2025-03-01') from raw.orders);
set variable last_customer = (select count(*) from raw.customers);
set variable last_order = (select count(*) from raw.orders);

create or replace temp macro dice(id, salt, sides) as
    (md5_number_lower(id || salt) % sides::ubigint)::integer;
create or replace temp macro pick(id, salt, choices) as choices[1 + dice(id, salt, len(choices))];

insert into raw.customers
select
    id,
    pick(id, 'first', ['Anouk', 'Bram', 'Chiara', 'Diego', 'Elif', 'Femke', 'Goran', 'Hanna'])
        || ' ' || pick(id, 'last', ['Aydin', 'Bakker', 'Costa', 'Dubois', 'Engel', 'Ferrari']),
    'Rider' || id || '@example.com',
    pick(id, 'country', ['NL', 'NL', 'DE', 'DE', 'BE', 'FR', 'IT', 'ES']),
    'standard',
    getvariable('today') + interval 7 hour,
    getvariable('today') + interval 7 hour
from range(getvariable('last_customer') + 1, getvariable('last_customer') + 6) as new (id);

insert into raw.orders
select
    id,
    1 + dice(id, 'customer', getvariable('last_customer') + 5),
    pick(id, 'channel', ['web', 'web', 'app']),
    if(dice(id, 'cancelled', 20) = 0, 'cancelled', 'paid'),
    getvariable('today') + to_minutes(480 + 40 * (id - getvariable('last_order')))
from range(
    getvariable('last_order') + 1,
    getvariable('last_order') + 11 + dice(getvariable('today'), 'orders', 10)
) as new (id);

insert into raw.order_lines
select
    orders.id,
    line_no,
    products.sku,
    1 + dice(orders.id, 'quantity' || line_no, 3),
    products.price_cents,
    pick(orders.id, 'discount', [0, 0, 0, 10, 20])
from raw.orders
join range(1, 4) as lines (line_no) on line_no <= 1 + dice(orders.id, 'lines', 3)
join raw.products on products.sku = printf('P%02d', 1 + dice(orders.id, 'sku' || line_no, 12))
where orders.id > getvariable('last_order');

insert into raw.payments
select
    50000 + orders.id,
    orders.id,
    pick(orders.id, 'method', ['card', 'card', 'bank_transfer', 'wallet']),
    sum(quantity * unit_price_cents * (100 - discount_pct) // 100),
    orders.placed_at + interval 2 minute
from raw.orders
join raw.order_lines on order_lines.order_id = orders.id
where orders.id > getvariable('last_order') and orders.status = 'paid'
group by all;

-- Earlier orders move on, so a load updates rows as well as adding them.
insert into raw.shipments
select id, pick(id, 'carrier', ['Pelican Post', 'Swift Parcel', 'Tortoise']), getvariable('today'), null
from raw.orders
where status = 'paid' and id <= getvariable('last_order');

update raw.orders set status = 'shipped' where status = 'paid' and id <= getvariable('last_order');

update raw.shipments
set delivered_on = getvariable('today')
where getvariable('today') = shipped_on + 1 + dice(order_id, 'transit', if(carrier = 'Tortoise', 6, 4));

update raw.orders
set status = 'delivered'
where id in (select order_id from raw.shipments where delivered_on = getvariable('today'));

insert into raw.returns
select order_id, 1, pick(order_id, 'reason', ['wrong_size', 'damaged', 'unwanted']), getvariable('today')
from raw.shipments
where delivered_on = getvariable('today') - 3 and dice(order_id, 'returned', 12) = 0;

update raw.customers
set tier = 'club', updated_at = getvariable('today') + interval 23 hour
where tier = 'standard'
    and id in (select customer_id from raw.orders group by customer_id having count(*) >= 4);
