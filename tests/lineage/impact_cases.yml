# Model-labelled, for project.yml. `verdicts` lists every node that the change reaches.
- name: a filter's column reaches all rows, and their readers
  columns: [stg_trips.status]
  verdicts: {done: affected, done_count: affected, wide: affected}
  skipped: [fares, growing, mid, stamped]

- name: a dropped column breaks what names it, through a chain of stars
  columns: [app.trips.fare=removed]
  verdicts:
    stg_trips: loses_column
    wide: breaks
    fares: breaks
    scored: unknown
    ranked: unknown

- name: a dropped column that a star passes on, and that an uncompiled branch names
  columns: [stg_trips.memo=removed]
  verdicts: {wide: loses_column, growing: unknown}

- name: the reader of an opaque model may break after a drop
  columns: [wide.fare=removed]
  verdicts: {fares: breaks, scored: unknown, ranked: unknown}

- name: a new column reaches stars only
  columns: [app.trips.tip=added]
  verdicts: {stg_trips: affected, wide: affected}
  skipped: [done, fares, growing, mid, stamped]

- name: a new column clashes with a star's neighbour
  columns: [stg_trips.doubled=added]
  verdicts: {wide: unknown, fares: affected, scored: unknown, ranked: affected}

- name: a new column is seen by distinct, by introspection and by a lateral alias
  columns: [riders.next=added]
  verdicts: {cities: affected, listed: unknown, shadow: unknown, names: unknown}

- name: ephemerals are hops, and a rebuild changes a volatile column
  columns: [stg_trips.km]
  verdicts:
    done: affected
    done_count: affected
    wide: affected
    mid: affected
    upper_mid: affected
    distance: affected
    stamped: affected
    lucky: affected

- name: a seed reaches the source that is the same table
  columns: [riders.NAME]
  verdicts: {names: unknown, cities: affected, listed: affected}
  skipped: [distance, homes, shadow]

- name: a snapshot's rows follow its columns
  columns: [riders.city]
  verdicts:
    names: unknown
    cities: affected
    listed: affected
    distance: affected
    homes: affected
    current_homes: affected

- name: a table that SQL names directly, and a hook that could read it
  columns: [raw.notes.body]
  verdicts: {noted: affected, hooked: affected}

- name: a source reaches the readers of the seed that is the same table
  columns: [loaded.people.name]
  verdicts: {names: unknown, cities: affected, listed: affected}

- name: a hook may name a dropped column
  columns: [noted.body=removed]
  verdicts: {hooked: unknown}
