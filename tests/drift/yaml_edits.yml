# Each case is one edit of the table raw.t. With no `after`, it must be refused.
- name: comments and blank lines stay
  edit: {add: [{name: c, data_type: "numeric(9,2)"}], remove: [a], retype: {b: bigint}}
  before: |
    sources:
    - name: raw
      tables:
      - name: t
        columns:  # ours
        # about a
        - name: a  # goes
          description: |
            one
            - two

        -   name: b
            data_type: 'int'  # was small
        # the end
  after: |
    sources:
    - name: raw
      tables:
      - name: t
        columns:  # ours
        # about a

        -   name: b
            data_type: bigint  # was small
        -   name: c
            data_type: "numeric(9,2)"
        # the end
- name: the last entry gives way to a new one
  edit: {add: [{name: "no"}], remove: [b]}
  before: |
    sources:
      - name: raw
        tables:
          - name: t
            columns:
              - {name: a}
              - {name: b}
  after: |
    sources:
      - name: raw
        tables:
          - name: t
            columns:
              - {name: a}
              - {name: "no"}
- name: a list on one line
  edit: {add: [{name: "x: y", quote: true}], remove: [a, c]}
  before: |
    sources: [{name: raw, tables: [{name: t, columns: [{name: a}, {name: b}, {name: c}]}]}]
  after: |
    sources: [{name: raw, tables: [{name: t, columns: [{name: b}, {name: "x: y", quote: true}]}]}]
- name: the only entry goes
  edit: {remove: [a]}
  before: |
    sources:
      - name: raw
        tables:
          - columns:
              - name: a
            name: t
  after: |
    sources:
      - name: raw
        tables:
          - columns: []
            name: t
- name: an alias goes, and its anchor stays
  edit: {remove: [id], add: [{name: é}]}
  before: |
    sources:
      - name: raw
        tables:
          - {name: u, columns: [&id {name: id}]}
          - name: t
            columns:
              - *id
              - <<: *id
                name: key
  after: |
    sources:
      - name: raw
        tables:
          - {name: u, columns: [&id {name: id}]}
          - name: t
            columns:
              - <<: *id
                name: key
              - name: é
- name: a list that another table shares
  edit: {add: [{name: b}]}
  before: |
    sources:
      - name: raw
        tables:
          - {name: u, columns: &shared [{name: a}]}
          - {name: t, columns: *shared}
- name: an entry whose anchor is used
  edit: {remove: [a]}
  before: |
    sources:
      - name: raw
        tables:
          - {name: t, columns: [&a {name: a}, {name: b}]}
          - {name: u, columns: [*a]}
- name: a name that Jinja makes
  edit: {remove: [a]}
  before: |
    sources: [{name: raw, tables: [{name: "{{ 't' }}", columns: [{name: a}]}]}]
- name: a type that Jinja makes
  edit: {retype: {a: bigint}}
  before: |
    sources: [{name: raw, tables: [{name: t, columns: [{name: a, data_type: "{{ var('t') }}"}]}]}]
- name: a dropped column whose name Jinja makes
  edit: {remove: [a]}
  before: |
    sources: [{name: raw, tables: [{name: t, columns: [{name: "{{ 'a' }}"}, {name: b}]}]}]
- name: a table that is declared again for another target
  edit: {remove: [a]}
  before: |
    sources:
      - name: raw
        tables:
          - {name: t, config: {enabled: false}}
          - {name: t, columns: [{name: a}, {name: b}]}
- name: comments in a list in brackets
  edit: {remove: [a, c], add: [{name: d}]}
  before: |
    sources:
      - name: raw
        tables:
          - name: t
            columns: [{name: a},
              # about b
              {name: b},  # more about b
              {name: c}]
  after: |
    sources:
      - name: raw
        tables:
          - name: t
            columns: [
              # about b
              {name: b}, {name: d},  # more about b
              ]
- name: an anchor, and a test that is commented out, stay with their column
  edit: {add: [{name: b}], retype: {a: bigint}}
  before: |
    sources:
      - name: raw
        tables:
          - name: t
            columns:
              - name: a
                data_type: &key int
                # tests: [unique]
  after: |
    sources:
      - name: raw
        tables:
          - name: t
            columns:
              - name: a
                data_type: &key bigint
                # tests: [unique]
              - name: b
