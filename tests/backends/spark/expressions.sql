-- Each line is an expression that must give the same value, of the same type, on both engines.
-- The table is in test_expressions.py. Under a heading that ends in "by group", lines are aggregates.

-- arithmetic
i + j, i - j, i * j, -i, abs(i), sign(i), b + i, b::HUGEINT * b, i::TINYINT + 1::TINYINT, abs(i)::UTINYINT + 1::UTINYINT
i / j, d / j, f / g, g / f, 1 / f, f % g, i // nullif(j, 0), i % nullif(j, 0), b::HUGEINT // 7, d % 0.7, d // 2
d + 1.005, d * d, d * i, d - b, d * 1e18::HUGEINT, d::DECIMAL(38,10) + 1, try(i // j), try(i % j), try(b * b), try((d * 1e34::HUGEINT)::INTEGER), r * r, r / 3
round(d), round(d, 1), round(d, -1), round(i, -1), round(f), round(f, 2), round(g, 2), round(f, -1), round(r, 1)
floor(d), ceil(d), trunc(d), floor(f), ceil(f), trunc(f), floor(i), sign(f), sign(d), abs(f)
sqrt(f), ln(f), log(f), log2(f), exp(g), pow(g, j), g ** 2, cbrt(g), sin(g), atan2(g, i), atan2(f, j), log(2, f), degrees(g), radians(g)
isnan(f), isinf(f), isfinite(f), i & j, i | j, xor(i, j), greatest(i, j), least(f, g), greatest(s, 'b'), least(ts, ts2)

-- comparisons
i = j, i <> j, i < j, f > g, f = f, s < 'b', s >= 'é', i IS DISTINCT FROM j, i IS NOT DISTINCT FROM j, NOT ok
i IN (1, 2, NULL), i NOT IN (1, j), s IN ('a', ''), i + 1 BETWEEN j AND 5, ok AND i > 0, ok OR i > 0, ok IS TRUE, f IN (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 'nan')
coalesce(i, j, 0), nullif(i, 1), if(ok, s, 'no'), CASE i WHEN 1 THEN 'one' WHEN j THEN 'same' END, i + NULL
coalesce(ts, CASE WHEN k > 9 THEN error('no time') END), coalesce(l, CASE WHEN k > 9 THEN error('no list') END)
l < [1, 2], l = [1, NULL], (i, s) < (j, 'b'), {'a': i} = {'a': j}, ts - ts2 > INTERVAL 1 MONTH, greatest(l, [1])
span = INTERVAL 30 DAY, span < INTERVAL 1 HOUR, span IN (INTERVAL 1 MONTH), day < ts, tz > ts, id > '80000000-0000-0000-0000-000000000000'

-- casts between numbers
d::INTEGER, d::DOUBLE, d::DECIMAL(9,1), g::INTEGER, g::BIGINT, g::DECIMAL(18,2), g::FLOAT, b::DOUBLE, r::DOUBLE
TRY_CAST(f AS INTEGER), TRY_CAST(f AS HUGEINT), TRY_CAST(f AS DECIMAL(38,3)), TRY_CAST(b AS INTEGER), TRY_CAST(d AS DECIMAL(2,1))
i::BOOLEAN, g::BOOLEAN, ok::INTEGER, l::BIGINT[], l::VARCHAR[], {'a': d, 'b': i}::STRUCT(b BIGINT, a INTEGER)

-- casts to text
i::VARCHAR, b::VARCHAR, d::VARCHAR, f::VARCHAR, g::VARCHAR, r::VARCHAR, (g / 3)::VARCHAR, (g * 1e14)::VARCHAR, ok::VARCHAR
day::VARCHAR, ts::VARCHAR, tz::VARCHAR, span::VARCHAR, id::VARCHAR, (d % 1)::DECIMAL(2,2)::VARCHAR, ts::TIME::VARCHAR, encode(s)::VARCHAR
l::VARCHAR, [s, NULL]::VARCHAR, {'a': s, 'b': [ts]}::VARCHAR, (i, s)::VARCHAR, [span]::VARCHAR, [day]::VARCHAR

-- casts from text
TRY_CAST(n AS INTEGER), TRY_CAST(n AS DECIMAL(9,1)), TRY_CAST(n AS DOUBLE), TRY_CAST(n AS BOOLEAN), try(n::BIGINT + 1)
TRY_CAST(s AS INTEGER), TRY_CAST(s AS DATE), TRY_CAST(w AS DATE), TRY_CAST(w AS TIMESTAMP), TRY_CAST(w AS TIMESTAMPTZ)
i::VARCHAR::INTEGER, f::VARCHAR::DOUBLE, ts::VARCHAR::TIMESTAMP, upper(id::VARCHAR)::UUID, ts::TIME::VARCHAR::TIME
try_strptime(w, '%Y-%m-%d'), try_strptime(w, '%Y-%m-%d %H:%M:%S'), strptime(strftime(ts, '%d %b %y %I%p %f'), '%d %b %y %I%p %f'), (ts::VARCHAR || ' UTC')::TIMESTAMPTZ

-- text
length(s), strlen(s), upper(s), lower(s), s || i, concat(s, i, d), concat_ws('-', s, n), trim(s), ltrim(s, 'a '), rtrim(s)
substr(s, 2), substr(s, i), substr(s, i, j), substr(s, 0, 2), left(s, i), right(s, i), s[2:3], s[-2:], s[i:j], s[i]
replace(s, 'a', 'xx'), replace(s, '', 'x'), translate(s, 'ab', 'x'), repeat(s, j), lpad(s, 4, 'xy'), rpad(s, j, '.')
contains(s, 'b'), instr(s, 'b'), starts_with(s, 'a'), suffix(s, ' '), ascii(s), unicode(s), md5(s), sha256(s), hex(s)
string_split(s, ' '), string_split(n, '.'), split_part(s, ',', 2), split_part(s, ' ', -1), decode(encode(s) || 'x'::BLOB)
string_split(s, ''), chr(i + 8364), hex(b), reverse(n), format('{}-{:03d} {{', s, i), printf('%s %d%% %04d', s, i, j)
s LIKE '\a%' ESCAPE '\', s NOT ILIKE 'É%!%' ESCAPE '!', s LIKE '%\%' ESCAPE '!', s LIKE 'a%', s LIKE '_b%', s NOT LIKE '%\%', s ILIKE '%É%', s LIKE n, s LIKE '%!%%' ESCAPE '!', s SIMILAR TO 'a.*'

-- regular expressions
regexp_matches(s, '^a.*c$'), regexp_matches(s, '\s$'), regexp_matches(s, 'É', 'i'), regexp_full_match(s, '[[:alpha:]]+')
regexp_matches(s, '\bb'), regexp_matches(s, '[^\w[&]'), regexp_matches(s, 'a{1,2}b'), regexp_matches(s, '\p{Lu}.')
regexp_extract(n, '\d+'), regexp_extract(n, '(?P<whole>\d+)\.(\d)', 2), regexp_extract_all(w, '\d+'), regexp_split_to_array(w, '[-: ]')
regexp_replace(s, '[ab]', '$'), regexp_replace(s, '([ab])', '<\1\0>1', 'g'), regexp_replace(w, '^(\d+)-(\d+)', '\2/\1')

-- parts of times
year(ts), quarter(ts), month(day), day(ts), dayofweek(ts), isodow(day), dayofyear(ts), week(ts), isoyear(day), yearweek(ts)
hour(ts), minute(ts), second(ts), millisecond(ts), microsecond(ts), decade(ts), century(ts), hour(day), hour(ts::TIME)
year(tz), day(tz), hour(tz), dayofweek(tz), dayname(tz), monthname(day), last_day(ts), extract(dow FROM ts), date_part('hours', tz)
epoch(ts), epoch(tz), epoch(day), epoch_ms(ts), epoch_us(ts), epoch_us(tz), epoch(span), epoch_us(span), day(span), hour(span)
strftime(ts, '%Y-%m-%d %H:%M:%S.%f'), strftime(day, '%a %-d %B %y, %j %U %W %V %G %u %w'), strftime(tz, '%c %I%p %g %z %%')

-- moving times
ts + INTERVAL 1 MONTH, ts - INTERVAL '1 year 2 days 3 hours', ts + span, ts - span, day + INTERVAL 1 DAY, day + i, day - day2
tz + INTERVAL 1 DAY, tz - INTERVAL 1 DAY, tz + INTERVAL 1 MONTH, tz - INTERVAL '1 month 1 day 1 hour', tz + span, tz - span, tz + INTERVAL (i) HOUR
ts - ts2, tz - ts2::TIMESTAMPTZ, span + span, -span, span * j, to_days(i), to_seconds(g), INTERVAL (i) MONTH, to_weeks(i)
ts::DATE, day::TIMESTAMP, tz::DATE, tz::TIMESTAMP, ts::TIMESTAMPTZ, day::TIMESTAMPTZ, ts AT TIME ZONE 'America/New_York', tz AT TIME ZONE 'Asia/Kolkata'
make_date(2026, 2, 10 + i), make_timestamp(i * 1000001::BIGINT), to_timestamp(g), epoch_ms(i::BIGINT), day + ts::TIME, make_timestamp(2020, 1, 1, 0, 0, k * 1.0000005), isfinite(ts)

-- cutting times
date_trunc('year', ts), date_trunc('quarter', day), date_trunc('month', ts), date_trunc('week', ts), date_trunc('hour', ts), date_trunc('second', ts)
date_trunc('month', tz), date_trunc('week', tz), date_trunc('day', tz), date_trunc('hour', tz), date_trunc('minute', tz)
date_diff('day', ts, ts2), date_diff('month', day, day2), date_diff('year', ts, ts2), date_diff('week', ts, ts2), date_diff('quarter', ts, ts2)
date_diff('hour', ts, ts2), date_diff('second', ts, ts2), date_diff('day', tz, ts2::TIMESTAMPTZ), date_diff('minute', tz, ts2::TIMESTAMPTZ)
time_bucket(INTERVAL 7 MINUTE, ts), time_bucket(INTERVAL 1 WEEK, day), time_bucket(INTERVAL 5 MONTH, ts), time_bucket(INTERVAL 1 DAY, tz)
time_bucket(INTERVAL 1 DAY, ts, INTERVAL 6 HOUR), time_bucket(INTERVAL 2 DAY, ts, TIMESTAMP '2020-01-01 05:00'), time_bucket(INTERVAL 2 MONTH, day, DATE '2020-02-15')

-- lists and structs
[i, j], len(l), l[1], l[i], l[-1], l[1:2], l[2:], l[i:j], l || [i], list_concat(l, [i]), list_append(l, i), flatten([l, l])
list_contains(l, i), list_position(l, i), list_sort(l), list_reverse_sort(l), list_sort(list_distinct(l)), list_unique(l), list_reverse(l)
list_transform(l, lambda x: x + i + j), list_filter(l, lambda x, p: x >= p), [[y + x + i FOR y IN l] FOR x IN l IF x > 0]
list_sum(l), list_min(l), list_avg(l), list_count(l), array_to_string(l, '-'), range(i), generate_series(i, j), range(j, i, -2)
array_length(l, 1), range(date_trunc('month', ts), ts2 + INTERVAL 1 YEAR, INTERVAL 5 MONTH), generate_series(ts, ts2, INTERVAL 200 DAY)
{'a': i, 'b': {'c': s}}, {'a': {'c': ts}}.a.c, [span], {'t': ts::TIME, 'id': id}

-- json
o ->> 'a', o ->> '$.b[1]', o -> 'c' ->> 'd e', o -> 'b' ->> 0, o::JSON ->> 'c', json_extract_string(o, '$.c."d e"'), TRY_CAST(s AS JSON)
to_json({'i': i, 's': s, 'l': l, 'd': d, 'ok': ok}), to_json([ts]), to_json([f, g * 1e20, g / 1e6]), o -> 'a', o -> 'c', json_valid(o || n), json_array_length(o -> 'b'), to_json(tz), json_object('a', s, 'b', day)

-- aggregates by group
count(*), count(i), count(DISTINCT i), count(DISTINCT (i, s)), count(*) FILTER (ok), count_if(ok), count(DISTINCT span)
sum(i), sum(b), sum(d), sum(g), sum(DISTINCT i), sum(i) FILTER (j > 0), sum(ok), avg(i), avg(d), avg(g), avg(b), avg(span)
min(s), max(f), min(ts), max(tz), min(l), max((i, s))::VARCHAR, max(ts - ts2), min(id), bool_and(ok), bool_or(ok), bit_or(i)
stddev(g), var_pop(g), corr(g, i), covar_samp(g, i), regr_slope(g, i), regr_intercept(g, i)
median(i), median(d), median(g), median(s), median(ts), median(day), quantile_cont(d, 0.3), quantile_cont(d::DECIMAL(38,2), 0.3), quantile_disc(i, 0.5), quantile_cont(i, [0.1, 0.9])
list(i ORDER BY k), list(s ORDER BY s DESC NULLS FIRST), list(DISTINCT i ORDER BY i), list(k ORDER BY ok DESC, s, k) FILTER (k > 2)
string_agg(s, '|' ORDER BY k DESC), string_agg(DISTINCT n ORDER BY n), mode() WITHIN GROUP (ORDER BY j), mode(j ORDER BY s, k), arg_max(s, k), arg_min(i, k), arg_max_null(s, k)
first(i ORDER BY k), last(s ORDER BY k), any_value(s ORDER BY k DESC), first(k ORDER BY s DESC, k), first(k ORDER BY i NULLS FIRST, k)

-- window functions
row_number() OVER (ORDER BY s, k), rank() OVER (ORDER BY i), dense_rank() OVER (ORDER BY i DESC), percent_rank() OVER (ORDER BY l)
cume_dist() OVER (PARTITION BY ok ORDER BY f), ntile(3) OVER (ORDER BY k), count(*) OVER (), count(DISTINCT i) OVER (PARTITION BY ok)
lag(i) OVER (ORDER BY k), lead(s, 2, 'none') OVER (ORDER BY k), lag(i IGNORE NULLS) OVER (ORDER BY k), nth_value(i, 2) OVER (ORDER BY k)
first_value(i IGNORE NULLS) OVER (ORDER BY k ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING), last_value(s) OVER (ORDER BY k)
sum(i) OVER (ORDER BY j), sum(d) FILTER (ok) OVER (ORDER BY k ROWS 2 PRECEDING), avg(i) OVER (ORDER BY i DESC RANGE 2 PRECEDING)
count(*) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 200 DAY PRECEDING AND CURRENT ROW), max(k) OVER (ORDER BY d RANGE BETWEEN 1 PRECEDING AND 1.5 FOLLOWING)
list(i) OVER (ORDER BY k ROWS 1 PRECEDING), median(i) OVER (PARTITION BY ok), string_agg(s, '') OVER (ORDER BY k), first(i) OVER (ORDER BY k ROWS 1 PRECEDING)
