"""The operators. Each line gives the type of the result, and templates.

`expressions.py` says what the placeholders mean.
"""

from words import split

_ARITHMETIC = """
number: {number} + {number}; {number} - {number}; {number} * {number}; {number} / {number}
number: {number} % {number}; - {number}; + {number}; {number} {+|-|*|/|%} {text<double>}
number: {number} {+|-} {number} {*|/|%} {number}; {number} * {number} {*|/} {number}
decimal: {decimal} {+|-} {decimal}; {decimal} * {decimal}; {decimal} / {decimal}; {decimal} % {decimal}
decimal: {decimal} {+|-|*|/} {integer}; {integer} {*|/|%} {decimal}
bigint: {integer} {div|DIV} {integer}; {decimal} div {number}
integer: {integer} {+|-|*|%} {integer}; {integer} & {integer}; {integer} | {integer}; {integer} ^ {integer}
integer: ~ {integer}; {integer} {<<|>>|>>>} {shift}; {int} | {int} {&|^|+} {int}
double: pi() * {number}; {number} / e()
string: {string} || {string}; current_timezone() || {string}; {atom} || {atom}
string: {string} || {int} {+|*} {int}
array<T>: {array<T>} || {array<U>}
"""

_TIME = """
date: {date} {+|-} {count}; {count} + {date}; {date} {+|-} {year_month}
timestamp: {time} {+|-} {day_time}; {timestamp} {+|-} {interval}; {interval} + {time}
timestamp: {time_text} {+|-} {day_time}
timestamp_ntz: {timestamp_ntz} {+|-} {interval}
day_time: {date} - {date}; {time} - {time}; {day_time} {+|-} {day_time}; {day_time} {*|/} {number}
day_time: - {day_time}; {count} * {day_time}
year_month: {year_month} {+|-} {year_month}; {year_month} {*|/} {number}
double: {day_time} / {day_time}; {year_month} / {year_month}
"""

_PREDICATES = """
boolean: {T} {=|==} {U}; {T} {<>|!=} {U}; {T} {<|<=} {U}; {T} {>|>=} {U}; {T} <=> {U}
boolean: {T} {=|<|>=} {text<T>}; {number} {=|<|>} {number}; {time} {=|<|>} {time}; {string} {<|>} {string}
boolean: {T} IS {|NOT }DISTINCT FROM {U}; {any} IS {|NOT }NULL; {boolean} IS {|NOT }{TRUE|FALSE|UNKNOWN}
boolean: {T} {|NOT }IN ({U}, {T}); {small} {|NOT }IN ({small}, {number}, NULL); {T} {|NOT }BETWEEN {U} AND {U}
boolean: ({index}, {key}) IN ((1, 'a'), (2, 'b'))
boolean: {string} {|NOT }LIKE {like}; {string} {|NOT }ILIKE {like}; {string} {|NOT }{RLIKE|REGEXP} {regex}
boolean: {string} {LIKE|ILIKE} {escaped_like} ESCAPE '!'
boolean: {string} {|NOT }{LIKE|ILIKE} {ANY|SOME|ALL} ({like}, {like})
boolean: {boolean} AND {boolean}; {boolean} OR {boolean}; {NOT|!} {boolean}
boolean: {boolean} OR {|NOT }{boolean} AND {boolean}
"""

_CHOICES = """
T: CASE WHEN {boolean} THEN {T} ELSE {U} END; CASE WHEN {boolean} THEN {T} WHEN {boolean} THEN {U} END
T: CASE {index} WHEN {number} THEN {T} WHEN 1 THEN {U} ELSE {T} END
string: CASE {T} WHEN {U} THEN 'same' ELSE 'other' END
T: ({array<T>})[{index}]; ({map<T>})[{key}]
int: ({struct}).{a|A}
string: ({struct}).b
array<int>: array({struct}, {struct}).a
"""


def _operators():
    for line in filter(None, (_ARITHMETIC + _TIME + _PREDICATES + _CHOICES).splitlines()):
        result, templates = line.split(": ", 1)
        for template in split(templates):
            yield result, template


OPERATORS = list(_operators())
