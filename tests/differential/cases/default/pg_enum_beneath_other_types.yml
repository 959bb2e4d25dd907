prefix: wrapped
warehouses: [postgres]
sources: [wrapped_src, wrapped_pairs]
first:
  sql: |
    create type main.wrapped_mood as enum ('good', 'bad');
    create domain main.wrapped_inner as main.wrapped_mood;
    create domain main.wrapped_outer as main.wrapped_inner;
    create type main.wrapped_pair as (moods main.wrapped_outer[]);
    create table raw.wrapped_src as select 'good'::main.wrapped_outer as mood;
    create table raw.wrapped_pairs as select row('{good}')::main.wrapped_pair as pair
  files:
    models/wrapped_column.sql: select mood::text from {{ source('raw', 'wrapped_src') }}
    models/wrapped_nested.sql: select pair::text from {{ source('raw', 'wrapped_pairs') }}
    models/wrapped_cast.sql: select enum_first((null::main.wrapped_outer)::main.wrapped_mood)::text
edit:
  sql: alter type main.wrapped_mood rename value 'good' to 'fine'
  builds: [wrapped_column, wrapped_nested, wrapped_cast]
