"""The scalar functions. Each line gives names, the type of the result, and lists of arguments.

`expressions.py` says what the placeholders mean.
"""

from words import split

CONDITIONAL = """
coalesce -> T: {T}, {U}; NULL, {T}, {U}
nvl ifnull nullif -> T: {T}, {U}
nvl2 -> T: {any}, {T}, {U}
if -> T: {boolean}, {T}, {U}
greatest least -> T: {T}, {U}; {T}, {U}, {T}
nullifzero zeroifnull -> number: {number}
isnull isnotnull -> boolean: {any}
isnan -> boolean: {double}; {float}; {number}
nanvl -> double: {double}, {number}; {float}, {float}
equal_null -> boolean: {T}, {U}
assert_true -> void: {boolean}; {boolean}, {string}; {any} IS NOT NULL; {count} < 999
raise_error -> void: {string}
typeof -> string: {any}
"""

MATH = """
abs negative positive -> number: {number}
sign signum rint sqrt cbrt exp expm1 ln log10 log2 log1p degrees radians -> double: {number}
sin cos tan cot asin acos atan sinh cosh tanh -> double: {number}
ceil ceiling floor round bround -> number: {number}; {decimal}; {number}, {scale}; {decimal}, {scale}
round -> double: {double}, {scale}
mod pmod try_mod try_add try_subtract try_multiply try_divide -> number: {number}, {number}
try_add try_subtract -> date: {date}, {count}
try_add try_subtract -> timestamp: {timestamp}, {interval}
try_multiply try_divide -> day_time: {day_time}, {number}
pow power atan2 hypot -> double: {number}, {number}
log -> double: {number}; {number}, {number}
pi e -> double:
factorial -> bigint: {small}; {shift}; {20|21}
shiftleft shiftright shiftrightunsigned -> integer: {integer}, {shift}
bit_count -> int: {integer}
bin -> string: {integer}
hex -> string: {integer}; {string}; {binary}
unhex -> binary: {digits}
conv -> string: {digits}, {base}, {base}
width_bucket -> bigint: {number}, {number}, {number}, {small}; {number}, 0, 100, 10
"""

TEXT = """
length char_length character_length len octet_length bit_length -> int: {string}; {string}; {binary}
upper ucase lower lcase initcap reverse soundex url_encode -> string: {string}
trim ltrim rtrim -> string: {string}; '  a b '; {part}, {string}
trim -> string: {BOTH|LEADING|TRAILING} {part} FROM {string}; {BOTH|LEADING|TRAILING} FROM {string}
btrim -> string: {string}; {string}, {part}
lpad rpad -> string: {string}, {small}; {string}, {small}, {part}; {integer}, 8, '0'
left right repeat -> string: {string}, {small}
substr substring -> string: {string}, {small}; {string}, {small}, {small}; {string} FROM {small} FOR {small}
substr substring -> binary: {binary}, {small}, {small}
substring_index -> string: {string}, {delimiter}, {index}
instr -> int: {string}, {part}
locate position -> int: {part}, {string}; {part}, {string}, {small}
position -> int: {part} IN {string}
replace -> string: {string}, {part}; {string}, {part}, {part}
translate -> string: {string}, {part}, {part}
overlay -> string: {string} PLACING {part} FROM {small}; {string} PLACING {part} FROM {small} FOR {small}
overlay -> string: {string}, {part}, {small}
space -> string: {small}
concat -> string: {string}, {string}; {string}, {atom}, {atom}
concat -> binary: {binary}, {binary}
concat_ws -> string: {delimiter}, {string}, {atom}; {delimiter}, {array<string>}, {string}, NULL
split -> array<string>: {string}, {delimiter}; {string}, {regex}; {string}, {regex}, {small}
split_part -> string: {string}, {delimiter}, {index}; 'a,b,,c', ',', {1|3|5|-1}
startswith endswith contains -> boolean: {string}, {part}
ascii -> int: {string}
chr char -> string: {code}
levenshtein -> int: {string}, {string}; {string}, {string}, {small}
elt -> string: {index}, {string}, {atom}; {1|2|3}, {string}, {atom}, {string}
find_in_set -> int: {part}, {string}; {key}, 'b,abc,,a'
format_number -> string: {number}, {small}; {number}, 2; {number}, {'#,##0.00'|'0.#'}
format_string printf -> string: '%s-%s', {string}, {atom}; {'%d'|'%05d'|'%,d'|'%x'|'%+d%%'}, {integer}
format_string printf -> string: {'%.2f'|'%8.1f'|'%e'}, {double}; {'%5s'|'%-5s.'|'%.2s'}, {string}
like ilike -> boolean: {string}, {like}
regexp_like regexp rlike -> boolean: {string}, {regex}
regexp_extract -> string: {string}, {group_regex}; {string}, {group_regex}, {0|1|2}; {string}, {regex}, 0
regexp_extract_all -> array<string>: {string}, {group_regex}; {string}, {regex}, 0
regexp_replace -> string: {string}, {regex}, {replacement}; {string}, {group_regex}, {replacement}
regexp_replace -> string: {string}, {regex}, {part}, {1|2|5}
regexp_count -> int: {string}, {regex}
regexp_substr -> string: {string}, {regex}
base64 md5 sha sha1 -> string: {string}; {binary}
base64 -> string: repeat({string}, 20)
unbase64 -> binary: {base64}
encode -> binary: {string}, {charset}
decode -> string: {binary}, {charset}; {T}, {U}, 'one', {T}, 'two', 'other'
sha2 -> string: {string}, {0|224|256|256|384|512|1}
crc32 -> bigint: {string}; {binary}
hash -> int: {any}; {any}, {any}
xxhash64 -> bigint: {any}; {any}, {any}
url_encode url_decode -> string: {url}
parse_url -> string: {address}, {'HOST'|'PATH'|'QUERY'|'REF'|'PROTOCOL'|'FILE'}; {address}, 'QUERY', {key}
to_char to_varchar -> string: {number}, {'999'|'000.00'|'9,999.99'|'S999.9'|'$99.99'}; {time}, {pattern}
from_json -> other: {json}, {'a INT, b STRING'|'a STRING'|'MAP<STRING, STRING>'|'ARRAY<STRING>'}
get_json_object -> string: {json}, {json_path}
to_json -> string: {struct}; {array<T>}; {map<T>}; named_struct('x', {any})
string -> string: {any}
int bigint smallint tinyint -> integer: {number}; {text<int>}; {atom}
double float decimal -> number: {number}; {text<double>}; {atom}
boolean -> boolean: {number}; {text<boolean>}
date -> date: {time}; {time_text}
timestamp -> timestamp: {time}; {time_text}; {epoch}
binary -> binary: {string}; {atom}
"""

TIME = """
year quarter month day dayofmonth dayofweek weekday dayofyear weekofyear hour minute second -> int: {time}
extract -> number: {field} FROM {time}; {field} FROM {time}; {DAY|HOUR|MINUTE|SECOND} FROM {day_time}
extract -> number: {YEAR|MONTH} FROM {year_month}
date_part datepart -> number: '{field}', {time}
date_add dateadd date_sub add_months -> date: {date}, {count}; {time}, {count}
datediff date_diff -> int: {time}, {time}
timestampadd dateadd date_add -> timestamp: {unit}, {count}, {time}
timestampdiff datediff date_diff -> bigint: {unit}, {time}, {time}
months_between -> double: {time}, {time}; {time}, {time}, {true|false}
last_day -> date: {time}
next_day -> date: {time}, {weekday}
trunc -> date: {time}, {date_unit}
date_trunc -> timestamp: {time_unit}, {time}
make_date -> date: {year}, {month}, {day}; {year}, {1|2|12}, {1|28}
make_timestamp -> timestamp: {year}, {month}, {day}, {hour}, {minute}, {second}
make_timestamp -> timestamp: {year}, {month}, {day}, {hour}, {minute}, {second}, {zone}
make_timestamp -> timestamp: 2024, {3, 10|11, 3|2, 29}, {1|2}, 30, {second}
to_date -> date: {time_text}; {text_and_pattern}; {text_and_pattern}; {time}
to_timestamp to_timestamp_ltz try_to_timestamp -> timestamp: {time_text}; {text_and_pattern}; {text_and_pattern}; {time}
to_timestamp -> timestamp: {epoch}
to_timestamp_ntz -> timestamp_ntz: {time_text}; {text_and_pattern}; {time}
date_format -> string: {time}, {pattern}
unix_timestamp to_unix_timestamp -> bigint: {time}; {time_text}; {text_and_pattern}
from_unixtime -> string: {epoch}; {epoch}, {pattern}
unix_date -> int: {date}
date_from_unix_date -> date: {count}; {int}
unix_seconds unix_millis unix_micros -> bigint: {timestamp}
timestamp_seconds -> timestamp: {epoch}; {number}
timestamp_millis timestamp_micros -> timestamp: {epoch}; {integer}
from_utc_timestamp to_utc_timestamp -> timestamp: {timestamp}, {zone}; {time}, {zone}
current_timezone -> string:
"""

COLLECTIONS = """
array -> array<T>: {T}, {U}; {T}, NULL, {U}
map -> map<T>: {key}, {T}, {key}, {U}
map -> other: {T}, {any}; {T}, 1, {U}, 2
named_struct -> struct: 'a', {int}, 'b', {string}
named_struct -> other: 'x', {any}, 'y', {any}
struct -> other: {any}, {any}; {any} AS x
size cardinality -> int: {array<T>}; {map<T>}
array_size -> int: {array<T>}
element_at try_element_at -> T: {array<T>}, {index}; {map<T>}, {key}
get -> T: {array<T>}, {index}
array_contains -> boolean: {array<T>}, {U}; {array<small>}, {small}
array_position -> bigint: {array<T>}, {U}; {array<small>}, {small}
array_distinct array_compact array_sort sort_array reverse -> array<T>: {array<T>}
sort_array -> array<T>: {array<T>}, {true|false}
array_union array_intersect array_except concat -> array<T>: {array<T>}, {array<U>}
array_union array_intersect array_except -> array<int>: {array<small>}, {array<small>}
array_remove array_append array_prepend -> array<T>: {array<T>}, {U}
array_remove -> array<int>: {array<small>}, {small}
array_repeat -> array<T>: {T}, {small}
arrays_overlap -> boolean: {array<T>}, {array<U>}; {array<small>}, {array<small>}
arrays_zip -> other: {array<T>}, {array<int>}
array_join -> string: {array<string>}, {delimiter}; {array<T>}, {delimiter}, {part}
array_min array_max -> T: {array<T>}
slice -> array<T>: {array<T>}, {index}, {small}
flatten -> array<T>: array({array<T>}, {array<T>})
sequence -> array<int>: {small}, {small}; {small}, {small}, {index}
sequence -> array<date>: DATE '2024-01-31', DATE '2024-04-30', INTERVAL {1 MONTH|30 DAYS|4 WEEKS}
sequence -> array<date>: DATE '2024-02-27', DATE {'2024-03-01'|'2024-02-25'}
sequence -> array<timestamp>: TIMESTAMP '2024-03-09', TIMESTAMP '2024-03-11', INTERVAL {1 DAY|18 HOURS}
map_keys -> array<string>: {map<T>}
map_values -> array<T>: {map<T>}
map_entries -> other: {map<T>}
map_contains_key -> boolean: {map<T>}, {key}
map_from_arrays -> map<T>: array({key}, {key}), array({T}, {T}); {array<string>}, {array<T>}
str_to_map -> map<string>: {pairs}; {pairs}, '&', '='
transform -> other: {array<int>}, x -> x + {number}; {array<string>}, (x, i) -> concat(x, i)
filter -> array<T>: {array<T>}, x -> x {>|=|<>} {T}; {array<T>}, x -> x IS NOT NULL
exists -> boolean: {array<T>}, x -> x {>|=} {T}
"""


def _calls():
    calls = {}
    for line in filter(None, (CONDITIONAL + MATH + TEXT + TIME + COLLECTIONS).splitlines()):
        names, signature = line.split(" -> ", 1)
        result, argument_lists = signature.split(":", 1)
        for name in names.split():
            for arguments in split(argument_lists) or [""]:
                calls.setdefault(name, []).append((result, f"{name}({arguments})"))
    return calls


# For each name: the type of the result and the template of each way to call it.
CALLS = _calls()
