# Tables: o (id, cid, t), c (id, t, boss), and u, whose columns are unknown.
# Each join is `left-right: left column=right column ...`, with `grouped` after a regrouped one.
plain: ["select 1 from o join c on o.cid = c.id", "c-o: id=cid"]
unqualified: ["select 1 from o join c on cid = boss", "c-o: boss=cid"]
other case: ['select 1 from O x join c on (X."CID") = C.Id', "c-o: id=cid"]
composite: ["select 1 from o join c on o.cid = c.id and (c.t = o.t and o.id > 3)", "c-o: id=cid t=t"]
on and where: ["select 1 from o join c on o.cid = c.id where c.t = o.t", "c-o: id=cid t=t"]
tuples: ["select 1 from o join c on (o.cid, o.t) = (c.id, c.t)", "c-o: id=cid t=t"]
null-safe: ["select 1 from o join c on o.cid is not distinct from c.id", "c-o: id=cid"]
comma: ["select 1 from o, c where o.cid = c.id", "c-o: id=cid"]
using: ["select 1 from o join c using (t) join u using (t)", "c-o: t=t", "o-u: t=t"]
after a full using: ["select 1 from o full join c using (t) join u using (t)", "c-o: t=t"]
natural: ["select 1 from o natural join c", "c-o: id=id t=t"]
parentheses: ["select 1 from (o join c on o.cid = c.id) join u on u.k = c.boss", "c-o: id=cid", "c-u: boss=k"]
renamed in ctes:
  - with a as (select cid as k from o), b (z) as (select * from a) select 1 from b join c on z = c.id
  - "c-o: id=cid"
subquery: ["select 1 from (select x.* from o x) s join c on s.cid = c.id", "c-o: id=cid"]
through a join:
  - with j as (select o.cid, c.boss from o cross join c) select 1 from j join u on u.a = cid and u.b = j.boss
  - "c-u: boss=b"
  - "o-u: cid=a"
star over unknown: ["with a as (select * from u) select 1 from a join c on k = c.id", "c-u: id=k"]
two unknown: ["select 1 from u a, u b, c where k = c.id"]
star replace: ["select 1 from (select * replace (cid + 1 as cid) from o) s join c on s.cid = c.id"]
star rename: ["select 1 from (select * rename (cid as k) from o) s join c on s.k = c.id", "c-o: id=cid"]
cte hides a table: ["with o as (select 1 as cid) select 1 from o join c on o.cid = c.id"]
self-reference: ["select 1 from c a join c b on a.boss = b.id", "c-c: boss=id"]
self on the same column: ["select 1 from c a join c b on a.id = b.id"]
one row: ["select 1 from c where boss = id"]
two roles: ["select 1 from o join c a on a.id = o.cid join c b on b.id = o.t", "c-o: id=cid", "c-o: id=t"]
exists: ["select 1 from c where exists (select 1 from o where cid = c.id)", "c-o: id=cid"]
lateral: ["select 1 from c, lateral (select 1 from o where o.cid = c.id) l", "c-o: id=cid"]
or: ["select 1 from o join c on o.cid = c.id or o.t = c.t"]
not: ["select 1 from o join c on not (o.cid = c.id)"]
function: ["select 1 from o join c on lower(o.cid) = c.id and o.t::int = c.t"]
aggregate: ["select 1 from (select max(cid) as cid from o) s join c on s.cid = c.id"]
group key: ["select 1 from (select cid from o group by 1) s join c on s.cid = c.id", "c-o: id=cid grouped"]
union: ["select 1 from (select cid from o union all select k from u) s join c on s.cid = c.id"]
inside a union: ["select 1 union select 1 from o join c on o.cid = c.id", "c-o: id=cid"]
recursive:
  - with recursive r as (select id from c union all select c.id from c join r on c.boss = r.id) select * from r
inlined:
  - with inlined_a as (select cid from o join u on u.k = o.id) select 1 from inlined_a join c on cid = c.id
  - "c-o: id=cid"
outside the project: ["select 1 from o join elsewhere e on e.id = o.cid"]
unknown columns in a subquery that could be lateral:
  - select 1 from o join (select k from u) s on s.k = o.id
  - "o-u: id=k"
unknown column that an alias is named after:
  - select 1 from (select md5(k) as k, k as raw_k from u) s join o on s.raw_k = o.id
  - "o-u: id=k"
beside a pivot of unknown columns:
  - select 1 from u pivot (sum(n) for k in (1, 2)) p, (select 1 from o join c on o.cid = c.id) s
  - "c-o: id=cid"
correlated in a CTE, with no join:
  - with s as (select 1 from o where exists (select 1 from u where u.k = o.id)) from s
  - "o-u: id=k"
