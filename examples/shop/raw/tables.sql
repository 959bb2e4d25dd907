-- The shop before its first day: a catalogue, and no customers yet.
create schema if not exists raw;

create or replace table raw.products (
    sku varchar, title varchar, category varchar, price_cents integer, cost_cents integer
);
insert into raw.products values
    ('P01', 'Gravel tyre 40 mm', 'tyres', 4490, 2310),
    ('P02', 'Road tyre 28 mm', 'tyres', 3990, 2150),
    ('P03', 'Inner tube', 'tyres', 690, 220),
    ('P04', '11-speed chain', 'drivetrain', 2950, 1720),
    ('P05', 'Cassette 11-34', 'drivetrain', 6400, 4280),
    ('P06', 'Flat pedals', 'drivetrain', 3500, 1490),
    ('P07', 'Disc brake pads', 'brakes', 1590, 540),
    ('P08', 'Brake rotor 160 mm', 'brakes', 2790, 1380),
    ('P09', 'Front light', 'accessories', 5490, 2600),
    ('P10', 'Saddle bag', 'accessories', 2490, 870),
    ('P11', 'Floor pump', 'tools', 4200, 2050),
    ('P12', 'Torque wrench', 'tools', 7900, 4630);

create or replace table raw.customers (
    id integer, full_name varchar, email varchar, country varchar, tier varchar,
    signed_up_at timestamp, updated_at timestamp
);
create or replace table raw.orders (
    id integer, customer_id integer, channel varchar, status varchar, placed_at timestamp
);
create or replace table raw.order_lines (
    order_id integer, line_no integer, sku varchar, quantity integer, unit_price_cents integer,
    discount_pct integer
);
create or replace table raw.payments (
    id integer, order_id integer, method varchar, amount_cents integer, paid_at timestamp
);
create or replace table raw.shipments (
    order_id integer, carrier varchar, shipped_on date, delivered_on date
);
create or replace table raw.returns (
    order_id integer, line_no integer, reason varchar, returned_on date
);
