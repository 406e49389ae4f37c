package view

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"

	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// fit returns a value as a column of the type is given it, and whether PostgreSQL would take it. A date or time is
// completed, so that no setting of a database session decides what is stored. Anything else is left as it is.
func (t SQLType) fit(v fhirpath.Value, zone *time.Location) (fhirpath.Value, bool) {
	switch t.base {
	case sqlDate:
		return v.AsDate()
	case sqlTime:
		return v.AsTime()
	case sqlTimestamp:
		return v.AsWallClock()
	case sqlTimestamptz:
		return v.AsInstant(zone)
	case sqlBoolean:
		return v, booleanPattern.Match(trimmed(v))
	case sqlSmallint:
		return v, fitsInteger(trimmed(v), 16)
	case sqlInteger:
		return v, fitsInteger(trimmed(v), 32)
	case sqlBigint:
		return v, fitsInteger(trimmed(v), 64)
	case sqlReal:
		return v, fitsFloat(trimmed(v), 32)
	case sqlDouble:
		return v, fitsFloat(trimmed(v), 64)
	case sqlNumeric:
		return v, t.fitsNumeric(trimmed(v))
	case sqlChar, sqlVarchar:
		return v, !t.isSized || utf8.RuneCount(bytes.TrimRight(v.Text(), " ")) <= t.size
	default:
		return v, true
	}
}

func trimmed(v fhirpath.Value) []byte { return bytes.Trim(v.Text(), " \t\n\r\v\f") }

var (
	booleanPattern = regexp.MustCompile(`^(?i:t|tr|tru|true|y|ye|yes|on|1|f|fa|fal|fals|false|n|no|of|off|0)$`)
	numberPattern  = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?$`)
)

func fitsInteger(text []byte, bits int) bool {
	_, err := strconv.ParseInt(string(text), 10, bits)
	return err == nil
}

func fitsFloat(text []byte, bits int) bool {
	f, err := strconv.ParseFloat(string(text), bits)
	digits, _, _ := strings.Cut(strings.ToLower(string(text)), "e")
	isTooSmall := f == 0 && strings.ContainsAny(digits, "123456789")
	return err == nil && !isTooSmall && numberPattern.Match(text)
}

// maxNumberLength, with four digits of exponent, keeps a number within what any numeric holds.
const maxNumberLength = 5000

func (t SQLType) fitsNumeric(text []byte) bool {
	if len(text) > maxNumberLength || !isPlainNumber(text) && !numberPattern.Match(text) {
		return false
	}
	if !t.isSized {
		return true
	}
	d, err := decimal.NewFromString(string(text))
	return err == nil && d.Round(int32(t.scale)).Abs().LessThan(decimal.New(1, int32(t.size-t.scale)))
}

// isPlainNumber spares most numbers the pattern.
func isPlainNumber(text []byte) bool {
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	isNoDigit := func(r rune) bool { return r < '0' || r > '9' }
	return len(whole) > 0 && !bytes.ContainsFunc(whole, isNoDigit) && !bytes.ContainsFunc(fraction, isNoDigit)
}

// escapePattern matches each escape in JSON, with a pair of surrogates as one. A NUL is in its first group, and half
// of a pair in its second.
var escapePattern = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\u0000)|(\\ud[89a-f])|\\.`)

// checkEscapes refuses JSON that PostgreSQL cannot store.
func checkEscapes(encoded []byte) error {
	if !bytes.Contains(encoded, []byte(`\u`)) {
		return nil
	}
	for _, groups := range escapePattern.FindAllSubmatch(encoded, -1) {
		switch {
		case groups[1] != nil:
			return errors.New("the value holds a NUL character")
		case groups[2] != nil:
			return errors.New("the value holds half of a UTF-16 surrogate pair")
		}
	}
	return nil
}
