"""The strings family. A string is any bytes, and reaches a kernel in an object array."""

OPS: dict[str, str] = {
    "joining": "StringJoin ReduceJoin",
    "editing": "StringLength StringLower StringUpper StringStrip Substr",
    "numbers": "AsString StringToNumber",
    "formatting": "StringFormat",
    "patterns": "RegexReplace StaticRegexReplace RegexFullMatch StaticRegexFullMatch",
    "hashing": "StringToHashBucket StringToHashBucketFast StringToHashBucketStrong",
}
