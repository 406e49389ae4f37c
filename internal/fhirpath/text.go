package fhirpath

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// textFunctions take any primitive as its text. Positions and lengths count characters.
var textFunctions = map[string]function{
	"lower":  onText(strings.ToLower),
	"upper":  onText(strings.ToUpper),
	"trim":   onText(strings.TrimSpace),
	"length": onValue(0, 0, integerType, length),

	"startsWith":  testingText(strings.HasPrefix),
	"endsWith":    testingText(strings.HasSuffix),
	"contains":    testingText(strings.Contains),
	"indexOf":     findingText(strings.Index),
	"lastIndexOf": findingText(strings.LastIndex),

	"substring": onValue(1, 2, stringType, substring),
	"replace":   onValue(2, 2, stringType, replace),
	"split":     onValue(1, 1, stringType, func(c call) []Value { return c.split(c.textArg(0)) }),
	"toChars":   onValue(0, 0, stringType, func(c call) []Value { return c.split("") }),

	"matches":        onPattern(1, booleanType, matches),
	"matchesFull":    onPattern(1, booleanType, matchesFull),
	"replaceMatches": onPattern(2, stringType, replaceMatches),
}

func (c call) text() string         { return string(c.input.Text()) }
func (c call) textArg(i int) string { return string(c.args[i].Text()) }

func onText(change func(string) string) function {
	return onValue(0, 0, stringType, func(c call) []Value { return c.one(str(change(c.text()))) })
}

func testingText(test func(text, part string) bool) function {
	return onValue(1, 1, booleanType, func(c call) []Value { return c.one(boolean(test(c.text(), c.textArg(0)))) })
}

func findingText(find func(text, part string) int) function {
	return onValue(1, 1, integerType, func(c call) []Value {
		text := c.text()
		position := find(text, c.textArg(0))
		if position > 0 {
			position = utf8.RuneCountInString(text[:position])
		}
		return c.one(integer(position))
	})
}

func length(c call) []Value { return c.one(integer(utf8.RuneCount(c.input.Text()))) }

func substring(c call) []Value {
	text := c.text()
	start, ok := c.whole(c.args[0], "the start of a substring")
	if !ok || start < 0 || !c.spend(len(text)/bytesPerStep) {
		return nil
	}
	text = text[offsetOf(text, start):]
	if text == "" {
		return nil
	}
	if len(c.args) == 2 {
		n, _ := c.whole(c.args[1], "the length of a substring")
		text = text[:offsetOf(text, n)]
	}
	return c.one(str(text))
}

// offsetOf returns the number of bytes in the first n characters.
func offsetOf(text string, n int) int {
	for offset := range text {
		if n <= 0 {
			return offset
		}
		n--
	}
	return len(text)
}

func replace(c call) []Value {
	text, old, substitute := c.text(), c.textArg(0), c.textArg(1)
	if !c.spend((len(text) + strings.Count(text, old)*len(substitute)) / bytesPerStep) {
		return nil
	}
	return c.one(str(strings.ReplaceAll(text, old, substitute)))
}

func (c call) split(separator string) []Value {
	text := c.text()
	if !c.spend(len(text)/bytesPerStep + strings.Count(text, separator)) {
		return nil
	}
	start := len(c.stack)
	for part := range strings.SplitSeq(text, separator) {
		c.stack = append(c.stack, str(part))
	}
	return c.since(start)
}

// pattern is a regular expression in which a dot also matches a line's end.
type pattern struct {
	isEmpty         bool
	anywhere, whole *regexp.Regexp
}

// patternOf takes only a literal or a constant, so that a bad one is refused at load and not for each resource.
func patternOf(arg Expression) (p pattern, err error) {
	if arg.literal == nil {
		return p, errors.New("the regular expression must be a string or a constant")
	}
	source := string(arg.literal.Text())
	p.isEmpty = source == ""
	p.anywhere, err = regexp.Compile(`(?s)` + source)
	if err != nil {
		return p, fmt.Errorf("%w (the syntax is RE2's, which has no look-around and no back-references)", err)
	}
	p.whole, err = regexp.Compile(`^(?s:` + source + `)$`)
	return p, err
}

func onPattern(arity int, t *Type, apply func(c call, p pattern) []Value) function {
	check := func(_ Expression, args []Expression) error {
		_, err := patternOf(args[0])
		return err
	}
	build := func(in Expression, args []Expression) Expression {
		p, _ := patternOf(args[0]) // It has been checked.
		return onValue(arity, arity, t, func(c call) []Value {
			if !c.spend(len(c.input.Text())) {
				return nil
			}
			return apply(c, p)
		}).build(in, args)
	}
	return function{minArgs: arity, maxArgs: arity, check: check, build: build}
}

func matches(c call, p pattern) []Value     { return c.one(boolean(p.anywhere.Match(c.input.Text()))) }
func matchesFull(c call, p pattern) []Value { return c.one(boolean(p.whole.Match(c.input.Text()))) }

// numberedGroup is put in braces, since Go would read $1x as a group named 1x.
var numberedGroup = regexp.MustCompile(`\$(\d+)`)

func replaceMatches(c call, p pattern) []Value {
	text := c.input.Text()
	if p.isEmpty {
		return c.one(str(string(text)))
	}
	substitute := numberedGroup.ReplaceAll(c.args[1].Text(), []byte(`$${$1}`))
	var result []byte
	copied := 0
	for _, match := range p.anywhere.FindAllSubmatchIndex(text, -1) {
		before := len(result)
		result = append(result, text[copied:match[0]]...)
		result = p.anywhere.Expand(result, substitute, text, match)
		copied = match[1]
		if !c.spend(1 + (len(result)-before)/bytesPerStep) {
			return nil
		}
	}
	return c.one(Value{typ: stringType, text: append(result, text[copied:]...)})
}
