package fhirpath

import (
	"encoding/json"
	"regexp"
	"strings"
)

type tokenKind int

// The kinds, numbered as the groups of tokenPattern.
const (
	tokenEnd tokenKind = iota
	tokenSpace
	tokenName
	tokenQuotedName
	tokenString
	tokenNumber
	tokenMoment
	tokenSymbol
	tokenInvalid
)

var tokenPattern = regexp.MustCompile(`(?s)^(?:` +
	`(\s+|//[^\n]*|/\*.*?\*/)|` +
	`(\$?[A-Za-z_]\w*)|` +
	"(`(?:[^`\\\\]|\\\\.)*`)|" +
	`('(?:[^'\\]|\\.)*')|` +
	`(\d+(?:\.\d+)?)|` +
	`(@(?:\d{4}(?:-\d\d){0,2})?(?:T(?:\d\d(?::\d\d){0,2}(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)?)?)|` +
	`(<=|>=|!=|[-+*/&|=<>.,%()\[\]{}])|` +
	`(.))`)

type token struct {
	kind   tokenKind
	text   string
	offset int
}

// scan returns the first token at or after an offset.
func scan(source string, offset int) token {
	for offset < len(source) {
		groups := tokenPattern.FindStringSubmatch(source[offset:])
		kind := tokenSpace
		for groups[kind] == "" {
			kind++
		}
		if kind != tokenSpace {
			return token{kind, groups[0], offset}
		}
		offset += len(groups[0])
	}
	return token{kind: tokenEnd, offset: offset}
}

// asJSON rewrites the inside of a FHIRPath string as the inside of a JSON one.
var asJSON = strings.NewReplacer(
	`\\`, `\\`,
	`\'`, `'`,
	"\\`", "`",
	`\"`, `\"`,
	`"`, `\"`,
	"\n", `\n`,
	"\r", `\r`,
	"\t", `\t`,
)

// unquote resolves the escapes in a string or a quoted name, which are JSON's and two more.
func unquote(quoted string) (string, bool) {
	var text string
	err := json.Unmarshal([]byte(`"`+asJSON.Replace(quoted[1:len(quoted)-1])+`"`), &text)
	return text, err == nil
}
