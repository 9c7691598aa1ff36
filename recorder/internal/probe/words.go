package probe

import (
	"math/rand/v2"
	"strings"
)

// commonWords are each one token in most vocabularies.
const commonWords = `air animal answer apple area arm autumn baby bag ball bank bed bell bird black blue
boat body bone book bottle box bread bridge brown build cake call camp car card cat chair circle city
class clean clock cloud coast coat cold color corn count cover cow cup dance dark day deep desk dog
door draw dream dress drink dry duck earth east edge egg engine eye face farm fast father field fire
fish flag floor flower food foot forest friend fruit game garden gate glass gold grass green ground
group hair hand hat heart heavy hill home horse hour house ice idea iron island jump key king kitchen
lake lamp land leaf letter light line lion list long map market metal milk money month moon morning
mother mountain mouse music name night north note number ocean oil orange page paint paper park pen
picture place plant plate pocket quiet radio rain red rice ring river road rock roof room root round
salt sand school sea seed shape sheep ship shop silver sky sleep slow snow soft song sound south
spring square star stone storm street sugar summer sun table tea town train tree valley village voice
walk wall warm water wave west wheel white wind window winter wood world yard year yellow`

// RandomWords returns n words that no server has in its cache.
func RandomWords(n int) string {
	words := strings.Fields(commonWords)
	var text strings.Builder
	for i := range n {
		if i > 0 {
			text.WriteByte(' ')
		}
		text.WriteString(words[rand.IntN(len(words))])
	}
	return text.String()
}
