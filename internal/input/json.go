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

// ValidJSON checks JSON quickly. The quick check recurses, so text with enough brackets to exhaust a stack gets the
// slower one, which refuses more than 10,000 levels.
func ValidJSON(text string) bool {
	if strings.Count(text, "[")+strings.Count(text, "{") > 100_000 {
		return json.Valid([]byte(text))
	}
	return gjson.Valid(text)
}
