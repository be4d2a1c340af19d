// Package web has what a relay gives to browsers: the page at /, and client.js,
// on which the page is built. The files are served as they are written. Their
// links are relative, so they work under any path prefix.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"
)

//go:embed index.html page.css page.js client.js icon.svg
var files embed.FS

const javaScript = "text/javascript; charset=utf-8"

// Routes returns a handler for each pattern of an [http.ServeMux].
func Routes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"GET /{$}":       serve("index.html", "text/html; charset=utf-8"),
		"GET /page.css":  serve("page.css", "text/css; charset=utf-8"),
		"GET /page.js":   serve("page.js", javaScript),
		"GET /client.js": serve("client.js", javaScript),
		"GET /icon.svg":  serve("icon.svg", "image/svg+xml"),
	}
}

func serve(name, kind string) http.HandlerFunc {
	content, _ := files.ReadFile(name) // It is embedded.
	tag, policy := `"`+hash(content)+`"`, securityPolicy(content)
	return func(w http.ResponseWriter, req *http.Request) {
		h := w.Header()
		h.Set("Content-Type", kind)
		h.Set("Content-Security-Policy", policy)
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-cache") // A browser keeps it, and asks whether it has changed.
		h.Set("ETag", tag)
		http.ServeContent(w, req, "", time.Time{}, bytes.NewReader(content))
	}
}

// securityPolicy lets a file load only from the relay, and run only the relay's
// scripts and its own first inline one. Trusted Types make the browser refuse to
// parse any string as HTML, so no slip in the page can give a payload life.
func securityPolicy(content []byte) string {
	scripts := "'self'"
	if _, rest, ok := bytes.Cut(content, []byte("<script>")); ok {
		inline, _, _ := bytes.Cut(rest, []byte("</script>"))
		scripts += fmt.Sprintf(" 'sha256-%s'", hash(inline))
	}
	return "default-src 'none'; script-src " + scripts + "; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'"
}

func hash(content []byte) string {
	sum := sha256.Sum256(content)
	return base64.StdEncoding.EncodeToString(sum[:])
}
