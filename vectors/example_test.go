package vectors_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/signeddir/signeddir/vectors"
)

func Example() {
	data, err := vectors.FS.ReadFile("records.json")
	if err != nil {
		log.Fatal(err)
	}
	var file struct {
		Version int
		Cases   []struct {
			Name  string
			Rules []string
		}
	}
	if err := json.Unmarshal(data, &file); err != nil {
		log.Fatal(err)
	}
	fmt.Println(file.Version, file.Cases[0].Name, file.Cases[0].Rules)
	// Output: 1 valid: a text payload [REC-3 REC-5]
}
