// Package docs holds the manual, so that the binary can serve the one that matches it.
package docs

import "embed"

// Pages are the manual's, in Markdown.
//
//go:embed *.md
var Pages embed.FS
