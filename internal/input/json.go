package input

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// yamlFromJSON rewrites the three things that JSON allows and YAML does not (tabs, "\/" and surrogate pairs),
// keeping every line where it is. Other text is returned as it came.
func yamlFromJSON(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	return jsonString.ReplaceAllFunc(bytes.ReplaceAll(text, []byte("\t"), []byte(" ")), func(quoted []byte) []byte {
		var s string
		_ = json.Unmarshal(quoted, &s) // The whole text is valid.
		return []byte(strconv.Quote(s))
	})
}

var jsonStringOrComment = regexp.MustCompile(jsonString.String() + `|(//.*|(?s:/\*.*?(?:\*/|$)))`)

// jsonComment returns the line of the first comment in text that would be JSON without its comments. YAML would take
// that for part of a key.
func jsonComment(text []byte) (line int, found bool) {
	var without []byte
	copied := 0
	for _, match := range jsonStringOrComment.FindAllSubmatchIndex(text, -1) {
		start, end := match[2], match[3]
		if start < 0 {
			continue
		}
		if copied == 0 {
			line = 1 + bytes.Count(text[:start], []byte("\n"))
		}
		without = append(without, text[copied:start]...)
		copied = end
	}
	without = trailingComma.ReplaceAll(append(without, text[copied:]...), []byte("$1"))
	return line, copied > 0 && json.Valid(without)
}

// trailingComma is often left where a line has been made a comment. YAML allows it.
var trailingComma = regexp.MustCompile(`,(\s*[\]}])`)

// ValidJSON checks JSON quickly. The quick check recurses, so text with enough brackets to exhaust a stack gets the
// slower one, which refuses more than 10,000 levels.
func ValidJSON(text string) bool {
	if strings.Count(text, "[")+strings.Count(text, "{") > 100_000 {
		return json.Valid([]byte(text))
	}
	return gjson.Valid(text)
}
