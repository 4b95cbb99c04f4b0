"""Arguments that make sense only with certain values: patterns, units, positions and sizes."""

from values import TEXTS, ZONES
from words import quoted, split

# These may come from a column. Sizes are small, so that no answer is large.
VARIABLE = {
    "small": split("0; 1; 1; 2; 2; 3; 4; 5; 8; -1; -2; -5"),
    "index": split("0; 1; 1; 1; 2; 2; 3; -1; -2; 7"),
    "count": split("0; 1; -1; 2; 7; 12; 30; -45; 365; 1000; 3L; 2S"),
    "shift": split("0; 1; 2; 7; 8; 31; 32; 33; 63; 64; -1"),
    "code": split("0; 10; 48; 65; 97; 127; 128; 233; 255; 256; 321; -1; 65L"),
    "base": split("2; 8; 10; 10; 16; 16; 36; -10; -16; 1; 37"),
    "year": split("2024; 2023; 2000; 1970; 1900; 1; 9999"),
    "month": split("1; 2; 2; 3; 6; 11; 12; 12; 13"),
    "day": split("1; 3; 10; 15; 28; 29; 30; 31; 0"),
    "hour": split("0; 1; 2; 2; 12; 23; 23; 24"),
    "minute": split("0; 0; 15; 30; 30; 59; 60"),
    "second": split("0; 1; 30; 45.5; 59.999999; 60; 12.25D"),
    "epoch": split("0; 1; -1; 86399; 1700000000; 1710037800L; 1730611800; -62135596800; 253402300799"),
    "part": quoted("a|a|b|l|o|an|abc|World|,|.| ||é|😀|xy"),
    "delimiter": quoted(",|,|.| |-|a|an||, "),
    "key": quoted("a|a|b|abc|A|z"),
    "digits": quoted("0|1|101|255|ff|FF|-10|zz|12x| 7 ||4142|C3A9|abc|FFFFFFFFFFFFFFFF|18446744073709551616"),
    "like": quoted(r"%|a%|%a|%b%|_|a_c|A%|___|h%o|%World|abc||%\%|%\_%|a.b%|h_llo|a_b|%\\\\%|a\\b|ä%"),
    "escaped_like": quoted("%!%|%!_%|a%|a!!|a!b|50!%|%!"),
    "regex": quoted(
        r"a;^a;c$;[a-c]+;\\d+;\\s+;\\w+;(a)(.);(\\w+) (\\w+);([a-z])(\\d+);a|b;(x)?b;.;\\.;,;;a*;l{2};an+?"
        r";(?i)hello;^$;[^a-z];\\bb;\\p{L};\\W;a(?=n);(.)\\1;[",
        ";",
    ),
    "group_regex": quoted(r"(a)(.);(\\w+) (\\w+);([a-z])(\\d*);(\\w)(x)?;^(.)(.*)$;(\\d+);([a-z]+)", ";"),
    "replacement": quoted(r"|X|-|<$0>|$1|$1x|\\$|é|\\1"),
    "base64": quoted("YWJj|YQ==|YQ|w6k=||YW Jj|/+8=|!!|Y"),
    "url": quoted("a b|a+b|a%20b|%C3%A9|x=1&y=2|~*-._|é/😀|100%|%zz|"),
    "address": quoted("https://example.com/x/y?a=1&b=p%20q#top|http://u@example.org:8080|x/y?a|a b|"),
    "pairs": quoted("a:1,b:2|a:1|a|a:1,b|a:1:2|a=1&b=2|a:1,a:2|a: 1, b: 2|"),
    "json": [
        *quoted('{"a":1,"b":"x"}|{"a": {"b": [1, 2.50]}}|{"a":null}|{"a":[{"b":1},{"b":2}]}|[1,"x"]'),
        *quoted('{"a":"é","b":true}|{"a":1.0e2,"a b":2}|{"a":|'),
    ],
    "json_path": quoted("$|$.a|$.a|$.b|$.a.b|$.a.b[1]|$.a[0]|$.a[*].b|$[1]|$.z|a"),
    "weekday": quoted("MO|Tue|wednesday|THU|Friday|sa|SUN|xx"),
    "zone": [f"'{zone}'" for zone in [*ZONES, "UTC", "GMT+1", "-03:30", "PST", "Nowhere"]],
    "time_text": TEXTS["timestamp"],
    "date_unit": quoted("year|YYYY|yy|quarter|month|MM|mon|week|WEEK|day|x"),
    "time_unit": quoted(
        "YEAR|quarter|month|MM|week|day|DD|hour|HOUR|minute|second|millisecond|microsecond|x"
    ),
}

# These are always written in place. Some are several arguments, which have to fit each other.
CONSTANT = {
    "scale": split("0; 1; 1; 2; 2; 3; 10; -1; -2; -10"),
    "charset": quoted("UTF-8|UTF-8|utf-8|US-ASCII|ISO-8859-1|UTF-16|UTF-16BE|UTF-16LE"),
    "unit": split("YEAR; QUARTER; MONTH; WEEK; DAY; DAY; HOUR; MINUTE; SECOND; MILLISECOND; MICROSECOND"),
    "field": split("""
        YEAR; YEAROFWEEK; QUARTER; MONTH; WEEK; DAY; DAYOFWEEK; DOW; DAYOFWEEK_ISO; DOY; HOUR; MINUTE; SECOND
        year; mon; days; secs; EPOCH
    """),
    "pattern": [
        *quoted(
            "yyyy-MM-dd|yyyy-MM-dd HH:mm:ss|yyyy-MM-dd HH:mm:ss.SSS|yyyyMMdd|yyyy-MM|yyyy|MM/dd/yyyy|dd.MM.yy"
            "|d MMM yyyy|MMMM d, y|EEEE|E|HH:mm|h:mm a|hh:mm:ss|D|Q|M/d|yyyyMMddHHmmss|ss.SSSSSS|HH:mm Z"
            "|HH:mmXXX|YYYY-MM-dd"
        ),
        "\"yyyy-MM-dd'T'HH:mm:ss\"",
    ],
    "text_and_pattern": split("""
        '2024-01-15', 'yyyy-MM-dd'; '2024-1-5', 'yyyy-MM-dd'; '2024-1-5', 'yyyy-M-d'; '20240229', 'yyyyMMdd'
        '2023-02-29', 'yyyy-MM-dd'; '01/15/2024', 'MM/dd/yyyy'; '15/01/2024', 'MM/dd/yyyy'; '2024-03', 'yyyy-MM'
        '15.01.99', 'dd.MM.yy'; '5 Mar 2024', 'd MMM yyyy'; '05-JAN-2024', 'dd-MMM-yyyy'; '', 'yyyy-MM-dd'
        'July 4, 2021', 'MMMM d, yyyy'; '9999-12-31', 'yyyy-MM-dd'; '0001-01-01', 'yyyy-MM-dd'; NULL, 'yyyy'
        '2024-01-15 10:30:45', 'yyyy-MM-dd HH:mm:ss'; '2024-01-15 10:30:45', 'yyyy-MM-dd'; '2024', NULL
        '2024-03-10 02:30', 'yyyy-MM-dd HH:mm'; '2024-11-03 01:30', 'yyyy-MM-dd HH:mm'; '10:30', 'HH:mm'
        '2024-01-15 10:30:45.12', 'yyyy-MM-dd HH:mm:ss.SSS'; '20240115103045', 'yyyyMMddHHmmss'
        '1/5/2024 12:05 AM', 'M/d/yyyy h:mm a'; '2024-01-15 10:30+02:00', 'yyyy-MM-dd HH:mmXXX'
        '2024-01-15T10:30:45', "yyyy-MM-dd'T'HH:mm:ss"; '2024-060', 'yyyy-DDD'; ' 2024-01-15', 'yyyy-MM-dd'
    """),
}
