package index

import "github.com/signeddir/signeddir/wire/dacs"

// These accessors of parsed JSON give the zero value for any other type.

func text(v any) string        { s, _ := v.(string); return s }
func object(v any) dacs.Object { o, _ := v.(dacs.Object); return o }
func array(v any) []any        { a, _ := v.([]any); return a }
func is[T any](v any) bool     { _, ok := v.(T); return ok }

func number(v any) *float64 {
	if f, ok := v.(float64); ok {
		return &f
	}
	return nil
}

// column returns one member of each object in an array.
func column(v any, name string) (values []any) {
	for _, item := range array(v) {
		values = append(values, object(item)[name])
	}
	return values
}
