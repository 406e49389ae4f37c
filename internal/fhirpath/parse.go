package fhirpath

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Limits of one expression.
const (
	maxLength  = 10_000
	maxNesting = 64
)

// Scope is what an expression may refer to.
type Scope struct {
	// Resource is the type of %resource, and Focus describes $this.
	Resource  *Type
	Focus     Focus
	Constants map[string]Value
}

// Focus is what is known of the items that an expression starts from.
type Focus struct {
	// Type is the one from which the types of results are worked out.
	Type *Type
	// Possible are those whose elements may be named.
	Possible Possible
}

// FocusOn returns the focus whose items are all of one type.
func FocusOn(t *Type) Focus { return Expression{Type: t}.Focus() }

// Focus returns the focus that the expression's results make.
func (e Expression) Focus() Focus { return Focus{Type: e.Type, Possible: e.Possible()} }

// Compile parses an expression. Its error names the position of the first thing that is wrong or unsupported.
func Compile(source string, scope Scope) (Expression, error) {
	if len(source) > maxLength {
		return Expression{}, fmt.Errorf("the expression is longer than the limit of %d characters", maxLength)
	}
	p := parser{source: source, scope: scope, next: scan(source, 0)}
	e := p.expression(1)
	if p.next.kind != tokenEnd {
		p.unexpected(p.next)
	}
	e.Misspelt = p.misspelt
	return e, p.err
}

// parser keeps its first error and then reads as if the source had ended.
type parser struct {
	source string
	scope  Scope
	next   token
	depth  int
	err    error
	// misspelt do not stop the parser.
	misspelt []error
}

func (p *parser) errorAt(at token, message string) error {
	return fmt.Errorf("position %d: %s", utf8.RuneCountInString(p.source[:at.offset])+1, message)
}

func (p *parser) fail(at token, format string, args ...any) Expression {
	if p.err == nil {
		p.err = p.errorAt(at, fmt.Sprintf(format, args...))
	}
	p.next = token{kind: tokenEnd, offset: len(p.source)}
	return nothing()
}

func (p *parser) unexpected(t token) Expression {
	if t.kind == tokenEnd {
		return p.fail(t, "the expression ends too early")
	}
	return p.fail(t, "unexpected %q", t.text)
}

func (p *parser) take() token {
	t := p.next
	p.next = scan(p.source, t.offset+len(t.text))
	return t
}

func (p *parser) accept(symbol string) bool {
	found := p.next.kind == tokenSymbol && p.next.text == symbol
	if found {
		p.take()
	}
	return found
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.fail(p.next, "expected %q", symbol)
	}
}

func nothing() Expression { return Expression{eval: func(*Env, []Value) []Value { return nil }} }

func (p *parser) this() Expression {
	return Expression{
		Type:         p.scope.Focus.Type,
		alternatives: p.scope.Focus.Possible,
		eval:         func(_ *Env, focus []Value) []Value { return focus },
	}
}

// expression reads operators that bind at least as tightly as loosest.
func (p *parser) expression(loosest int) Expression {
	p.depth++
	if p.depth > maxNesting {
		return p.fail(p.next, "nesting is deeper than the limit of %d levels", maxNesting)
	}
	defer func() { p.depth-- }()
	left := p.signed()
	for precedence(p.next.text) >= loosest {
		operator := p.take()
		switch op := operator.text; op {
		case "is":
			left = isType(left, p.typeName())
		case "as":
			left = ofType(left, p.typeName())
		default:
			right := p.expression(precedence(op) + 1)
			fits := fitsArithmetic(op, left.Type) && fitsArithmetic(op, right.Type)
			if isArithmetic(op) && !fits {
				return p.fail(operator, "%s needs numbers: arithmetic on dates and quantities is not supported", op)
			}
			left = binary(op, left, right)
		}
	}
	return left
}

func (p *parser) signed() Expression {
	if sign := p.next.text; p.accept("-") || p.accept("+") {
		return binary(sign, constant(integer(0)), p.expression(precedence("*")+1))
	}
	e := p.term()
	for {
		switch {
		case p.accept("."):
			e = p.invocation(e, p.take())
		case p.accept("["):
			e = index(e, p.expression(1))
			p.expect("]")
		default:
			return e
		}
	}
}

func (p *parser) term() Expression {
	t := p.take()
	switch {
	case t.kind == tokenString:
		return constant(str(p.name(t)))
	case t.kind == tokenNumber || t.kind == tokenMoment:
		return p.literal(t)
	case t.text == "true" || t.text == "false":
		return constant(boolean(t.text == "true"))
	case t.text == "$this":
		return p.this()
	case t.text == "%":
		return p.variable(p.take())
	case t.text == "(":
		defer p.expect(")")
		return p.expression(1)
	case t.text == "{":
		p.expect("}")
		return nothing()
	case t.kind == tokenName && model()[t.text].Is("Resource"):
		selected := ofType(p.this(), TypeNamed(t.text))
		if p.scope.Focus.Type.Is(t.text) {
			selected.Type = p.scope.Focus.Type
		} else if focus := p.scope.Focus.Type; focus != nil && IsResource(focus.Name) {
			const message = "the resource's type is %s, so %s gives nothing"
			p.misspelt = append(p.misspelt, p.errorAt(t, fmt.Sprintf(message, focus.Name, t.text)))
		}
		return selected
	}
	return p.invocation(p.this(), t)
}

func (p *parser) literal(t token) Expression {
	text, typ := readLiteral(t)
	v, err := Primitive(typ, text)
	if err != nil {
		return p.fail(t, "%q is not a valid %s", t.text, typ.Name)
	}
	return constant(v)
}

// readLiteral returns a number or a moment as JSON would write it, and its type.
func readLiteral(t token) (string, *Type) {
	if t.kind == tokenNumber {
		return readNumber(t.text)
	}
	text := strings.TrimPrefix(t.text, "@")
	switch {
	case strings.HasPrefix(text, "T"):
		return text[1:], timeType
	case strings.Contains(text, "T"):
		return strings.TrimSuffix(text, "T"), dateTimeType
	}
	return text, dateType
}

func readNumber(text string) (string, *Type) {
	whole, fraction, isDecimal := strings.Cut(text, ".")
	whole = cmp.Or(strings.TrimLeft(whole, "0"), "0")
	switch {
	case isDecimal:
		return whole + "." + fraction, decimalType
	case len(whole) > 9: // It may not fit 32 bits.
		return whole, longType
	}
	return whole, integerType
}

// name returns the text of a name, a quoted name or a string.
func (p *parser) name(t token) string {
	switch t.kind {
	case tokenName:
		return t.text
	case tokenQuotedName, tokenString:
		text, ok := unquote(t.text)
		if !ok {
			p.fail(t, `the string has an invalid escape: write a backslash as \\`)
		}
		return text
	default:
		p.unexpected(t)
		return ""
	}
}

func (p *parser) variable(t token) Expression {
	name := p.name(t)
	if v, ok := p.scope.Constants[name]; ok {
		return constant(v)
	}
	switch name {
	case "rowIndex":
		return Expression{Type: integerType, eval: func(env *Env, _ []Value) []Value {
			return env.one(integer(env.RowIndex))
		}}
	case "resource", "rootResource":
		return Expression{Type: p.scope.Resource, eval: func(env *Env, _ []Value) []Value { return env.resource }}
	case "ucum":
		return constant(str("http://unitsofmeasure.org"))
	case "loinc":
		return constant(str("http://loinc.org"))
	case "sct":
		return constant(str("http://snomed.info/sct"))
	}
	return p.fail(t, "the constant %%%s is not defined", name)
}

func (p *parser) typeName() *Type {
	start := p.take()
	name := p.name(start)
	if (name == "FHIR" || name == "System") && p.accept(".") {
		name = p.name(p.take())
	}
	t := TypeNamed(name)
	if t == nil {
		p.fail(start, "%q is not a FHIR R4 type", name)
	}
	return t
}

// invocation reads an element's name or a function call, to be applied to input.
func (p *parser) invocation(input Expression, t token) Expression {
	if t.kind == tokenString || strings.HasPrefix(t.text, "$") {
		return p.unexpected(t)
	}
	name := p.name(t)
	if !p.accept("(") {
		if misspelling, found := input.Possible().misspelling(name); found {
			p.misspelt = append(p.misspelt, p.errorAt(t, misspelling))
		}
		return child(input, name)
	}
	defer p.expect(")")
	switch name {
	case "ofType", "as":
		return ofType(input, p.typeName())
	case "is":
		return isType(input, p.typeName())
	case "getReferenceKey":
		if p.next.text == ")" {
			return referenceKey(input, nil)
		}
		return referenceKey(input, p.typeName())
	}
	f, ok := functionNamed(name)
	if !ok {
		return p.fail(t, "the function %s() is not supported", name)
	}
	if f.perItem {
		defer func(outer Focus) { p.scope.Focus = outer }(p.scope.Focus)
		p.scope.Focus = input.Focus()
		input = input.ForIteration()
	}
	var args []Expression
	for more := p.next.text != ")"; more; more = p.accept(",") {
		args = append(args, p.expression(1))
	}
	if len(args) < f.minArgs || len(args) > f.maxArgs {
		return p.fail(t, "%s() takes from %d to %d arguments, not %d", name, f.minArgs, f.maxArgs, len(args))
	}
	if f.check != nil {
		if err := f.check(input, args); err != nil {
			return p.fail(t, "%s(): %v", name, err)
		}
	}
	return f.build(input, args)
}
