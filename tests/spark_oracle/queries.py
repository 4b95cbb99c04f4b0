"""The templates of small queries, one to a line. `tables.py` explains them."""

from words import split

SETS = """
SELECT k FROM {t(k)} {set} SELECT j FROM {u(j)}
SELECT k FROM {t(k)} {UNION|INTERSECT|EXCEPT|MINUS} SELECT j FROM {u(j)}
SELECT n FROM {t(n)} {INTERSECT|EXCEPT|MINUS} ALL SELECT n FROM {u(n)}
SELECT k FROM {t(k)} {INTERSECT|EXCEPT} ALL SELECT j FROM {u(j)}
SELECT * FROM {t(b, s)} {set} SELECT * FROM {u(b, s)}
SELECT v FROM {t(v)} UNION ALL SELECT w FROM {u(w)}
SELECT f FROM {t(f)} {UNION ALL|UNION} SELECT {1|1.5|NULL|'2'}
SELECT n FROM {t(n)} {set} SELECT n FROM {u(n)} {set} SELECT {1|2L|1.0|NULL}
SELECT n FROM {t(n)} {set} (SELECT n FROM {u(n)} {set} SELECT 1)
SELECT count(*) FROM (SELECT f FROM {t(f)} {set} SELECT f FROM {u(f)})
"""

GROUPS = """
SELECT k, count(*), sum(n) FROM {t(k, n)} GROUP BY {k|1|ALL}
SELECT n % 2 AS odd, max(k) FROM {t(n, k)} GROUP BY {n % 2|odd|1|ALL}
SELECT upper(s) AS c, n + 1, count(n) FROM {t(s, n)} GROUP BY {ALL|1, 2|c, n|s, n + 1}
SELECT s, {listagg|string_agg}(n{|, '-'|, NULL}) WITHIN GROUP (ORDER BY n{order}) FROM {t(s, n)} GROUP BY s
SELECT n % 2 AS n, count(*) FROM {t(n)} GROUP BY n
SELECT s, n FROM {t(s, n)} GROUP BY {s|3|ALL|n, s}
SELECT {'all', |1, |}count(*) FROM {t(n)} WHERE n > {1|9} GROUP BY ALL
SELECT s, b, sum(n) FROM {t(s, b, n)} GROUP BY {ROLLUP|CUBE}(s, b)
SELECT s, b, count(*) FROM {t(s, b)} GROUP BY s, b WITH {ROLLUP|CUBE}
SELECT k, grouping(k), count(k) FROM {t(k)} GROUP BY {ROLLUP(k)|CUBE(k)|k WITH ROLLUP|ROLLUP(1)}
SELECT s, b, grouping_id({|s, b}), count(*) FROM {t(s, b)} GROUP BY {ROLLUP|CUBE}(s, b)
SELECT s, b, grouping_id(), sum(n) FROM {t(s, b, n)} GROUP BY GROUPING SETS ({(s), (b)|(s, b), ()|b, s, b})
SELECT s, b, grouping(b), count(*) FROM {t(s, b)} GROUP BY {s, ROLLUP(b)|s, b GROUPING SETS ((s), (s, b))}
SELECT s, count(*) FROM {t(s, n)} WHERE n > 9 GROUP BY {ROLLUP(s)|GROUPING SETS ((s), ())}
SELECT s, sum(n) AS total FROM {t(s, n)} GROUP BY s HAVING {total > 2|count(*) > 1|s <> 'a'|max(n) IS NULL}
SELECT s, sum(n) AS n FROM {t(s, n)} GROUP BY s HAVING {n|min(n)} > 1
SELECT sum(n) FROM {t(n)} HAVING count(*) > {1|3}
SELECT count(DISTINCT n), count(DISTINCT s), sum(n) FROM {t(n, s)}
SELECT DISTINCT {k|k, b|*} FROM {t(k, b)}
SELECT DISTINCT {f|array(f)|float(f)} FROM {t(f)}
SELECT f, count(*) FROM {t(f)} GROUP BY f
"""

JOINS = """
SELECT * FROM {t(k)} {join} {u(j)} ON k {=|=|<=>|<} j
SELECT * FROM {t(k, n)} {join} {u(j)} ON k = j {AND|WHERE|OR} n > 1
SELECT * FROM {t(k)} {half_join} {u(j)} ON k {=|=|<=>|>} j
SELECT * FROM {t(f)} {join} {u(f)} ON t.f = u.f
SELECT {*|*|k|k, t.k, u.k} FROM {t(n, k)} {join} {u(k, s)} USING (k)
SELECT * FROM {t(k)} {join} (SELECT j AS k FROM {u(j)}) AS r USING (k)
SELECT * FROM {t(s, n)} {half_join} {u(n)} USING (n)
SELECT * FROM {t(s, n)} NATURAL {join} {u(n, b)}
SELECT * FROM {t(n)} CROSS JOIN {u(b)}{| WHERE b}
SELECT * FROM (SELECT n FROM {t(n)}) AS l, range(3) WHERE n {=|<} id
SELECT s, count(u.n), sum(u.n) FROM {t(s, n)} LEFT JOIN {u(n)} ON t.n = u.n GROUP BY s
"""

SUBQUERIES = """
SELECT n, (SELECT {max|sum|count|avg}(m) FROM {u(m)}) FROM {t(n)}
SELECT (SELECT n FROM {t(n)} WHERE n > {1|3|9})
SELECT k FROM {t(k)} WHERE k {|NOT }IN (SELECT j FROM {u(j)})
SELECT n FROM {t(n)} WHERE n NOT IN (SELECT m FROM {u(m)}{| WHERE m > 0| WHERE m > 99})
SELECT n, n {|NOT }IN (SELECT m FROM {u(m)}) FROM {t(n)}
SELECT * FROM {t(n, b)} WHERE (n, b) {|NOT }IN (SELECT n, b FROM {u(n, b)})
SELECT * FROM {t(n, b)} WHERE b OR n {|NOT }IN (SELECT m FROM {u(m)})
SELECT * FROM {t(n, b)} WHERE n {|NOT }IN (SELECT m FROM {u(m, b)} WHERE u.b = t.b)
SELECT k FROM {t(k)} WHERE {|NOT }EXISTS (SELECT 1 FROM {u(j)} WHERE j {=|<=>|>} k)
SELECT n, EXISTS (SELECT * FROM {u(m)} WHERE m = n) FROM {t(n)}
SELECT n, (SELECT {count(*)|sum(m)|count(m) + 1|coalesce(max(m), 0)} FROM {u(m)} WHERE m = n) FROM {t(n)}
SELECT * FROM {t(s, n)} WHERE n >= (SELECT {avg|count}(m) FROM {u(s, m)} WHERE u.s = t.s)
WITH c AS (SELECT k FROM {t(k)}) SELECT * FROM c AS l {join} c AS r ON l.k = r.k
WITH c(y) AS (SELECT v FROM {t(v)}), e AS (SELECT y * 2 AS z FROM c) SELECT * FROM e UNION ALL SELECT * FROM c
WITH c AS (SELECT 1 AS y) SELECT * FROM (WITH c AS (SELECT n AS y FROM {t(n)}) SELECT y FROM c) {set} TABLE c
"""

ROWS = """
SELECT * FROM VALUES ({1|1Y|1L|1.5|1F|NULL}), ({2|2S|2.25|2e0|'2'|3000000000}) AS t(y)
SELECT {*|col1|col2} FROM VALUES (1, 'a'), ({2L|2.5|NULL}, {'b'|NULL|2})
SELECT * FROM VALUES DATE '2024-01-01', {TIMESTAMP '2024-01-01 10:00'|'2024-01-02'|NULL}
SELECT {id|id / 2|id * 1.5|sum(id)} FROM range({0|3|-1|1, 4|0, 10, 4|5, 0, -2|3, 1})
SELECT {explode|posexplode}(a) FROM {t(a)}
SELECT explode_outer(a) FROM {t(a)}
SELECT n, explode({a|array(n, 7)|map('p', n)}) FROM {t(n, a)}
SELECT * FROM explode({array(1, NULL, 2)|map('a', 1)|sequence(1, 3)})
SELECT n, y FROM {t(n, a)} LATERAL VIEW {|OUTER }explode(a) e AS y
SELECT y, z FROM {t(a)} LATERAL VIEW {|OUTER }posexplode(a) e AS y, z
SELECT v + 1 AS y, y * 2 AS z FROM {t(v)}
SELECT n + 10 AS n, n + 1 AS z FROM {t(n)}
SELECT s, sum(n) AS y, y + 1 FROM {t(s, n)} GROUP BY s
SELECT * EXCEPT ({n|s, b|N}) FROM {t(n, s, b)}
SELECT {T.N|`n`|t.*} FROM {t(n, s)} WHERE {n > 1|NOT n = 1|n <> 1 OR s = 'a'|n = '1'|n IN (1, NULL)|NULL}
SELECT i, sum(n) OVER win, rank() OVER win FROM {t(i, n)} WINDOW win AS (ORDER BY n{order})
SELECT s, sum(n), rank() OVER (ORDER BY sum(n){order}) FROM {t(s, n)} GROUP BY s
"""

# The order of their rows is defined.
ORDERED = split("""
SELECT k FROM {t(i, k)} ORDER BY k{order}, i
SELECT f, i FROM {t(i, f)} ORDER BY f{order}, i
SELECT s, n FROM {t(s, n)} ORDER BY {1|s}{order}, {2|n}{order}
SELECT s, n FROM {t(s, n)} ORDER BY ALL{order}
SELECT -n AS n FROM {t(n)} ORDER BY {n|t.n|-n}{order}
SELECT i FROM {t(i, v)} ORDER BY v{order}, i {LIMIT 2|LIMIT 0|LIMIT ALL|LIMIT 2 OFFSET 1|OFFSET 2|LIMIT 1 + 1}
SELECT s FROM {t(s, n)} GROUP BY s ORDER BY sum(n){order}, s
SELECT n FROM {t(n)} {set} SELECT m FROM {u(m)} ORDER BY {n|1}{order} LIMIT 3
""")

QUERIES = split(SETS + GROUPS + JOINS + SUBQUERIES + ROWS) + ORDERED
