package admin

import (
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/renderer/html"
	"github.com/yuin/goldmark/v2/text"

	"github.com/fhiroperator/fhir-operator/docs"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// repository has the files that the manual links to, and that are no page of it.
const repository = "https://github.com/fhiroperator/fhir-operator/blob/main"

const runbookPage = "runbook.md"

// runbookEntries are ready for the status page.
var runbookEntries = sync.OnceValue(func() map[report.Kind]template.HTML {
	runbook, _ := fs.ReadFile(docs.Pages, runbookPage) // It is embedded, and a test reads it.
	entries := map[report.Kind]template.HTML{}
	for section := range strings.SplitSeq(string(runbook), "\n## ") {
		heading, entry, _ := strings.Cut(section, "\n")
		entries[report.Kind(heading)] = render([]byte(entry), runbookPage, ".")
	}
	return entries
})

func serveManual(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("page")
	source, err := fs.ReadFile(docs.Pages, name)
	if err != nil || path.Ext(name) != ".md" {
		http.NotFound(w, r)
		return
	}
	writeHTML(w, "manual.html", map[string]any{"Name": name, "Body": render(source, name, "..")})
}

// render turns a part of a page into HTML. Root is the way from where that is shown to the listener's root.
func render(source []byte, page, root string) template.HTML {
	document := parser.New(parser.WithAutoHeadingID(), parser.WithExtensions(extension.NewTableParser())).Parse(source)
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if link, isLink := node.(*ast.Link); isLink && entering {
			destination := relink(link.Destination.Value(source), page, root)
			link.Destination = text.NewSingleLineValueFromString(destination, text.IdentityDecoder)
		}
		return ast.WalkContinue, nil
	})
	var rendered strings.Builder
	renderer := html.New(html.WithExtensions(extension.NewTableHTMLRenderer()))
	_ = renderer.Render(&rendered, source, document) // Only the writer could fail.
	return template.HTML(rendered.String())
}

// relink keeps links relative, since a proxy may serve the listener under a path.
func relink(destination, page, root string) string {
	target, err := (&url.URL{Path: "/docs/" + page}).Parse(destination)
	switch {
	case err != nil || target.IsAbs():
		return destination
	case path.Dir(target.Path) == "/docs" && path.Ext(target.Path) == ".md":
		return root + target.String()
	}
	return repository + target.String()
}
