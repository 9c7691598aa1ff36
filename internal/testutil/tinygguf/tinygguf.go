// Package tinygguf builds a tiny llama model with random weights, which
// llama-server loads in well under a second.
//
// Its output is nonsense that suits tests. Every generated token is a space and
// two lower-case letters, so each is streamed as a chunk of its own, and it
// never ends a reply, so it runs to max_tokens. In a prompt each ASCII
// character is one token, except that a space takes up to two lower-case
// letters with it.
package tinygguf

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// HeadWidth is the width of one attention head.
const HeadWidth = 32

// Channel 0 of the hidden state is reserved. Every embedding sets it and no
// layer writes to it, so it reaches the output layer large and positive. There
// it lifts the words and puts every other token out of a sampler's reach.
const (
	inputBias  = 8
	outputBias = 16
)

const chatTemplate = "{% for message in messages %}" +
	"<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n" +
	"{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

// Options size the model. More layers and more width make it slower.
type Options struct {
	Layers  int // default 1
	Width   int // a multiple of HeadWidth; default 64
	Context int // in tokens; default 8192
}

// Build returns a GGUF file. The same options give the same bytes.
func Build(o Options) []byte {
	o = Options{Layers: cmp.Or(o.Layers, 1), Width: cmp.Or(o.Width, 64), Context: cmp.Or(o.Context, 8192)}
	tokens := vocabulary()
	var f file
	describe(&f, o, tokens)
	addWeights(&f, o, tokens)
	return f.bytes()
}

// The kinds of vocabulary entry, as GGUF numbers them.
const (
	normalToken  = 1
	unknownToken = 2
	controlToken = 3
	byteToken    = 6
)

type token struct {
	text      string
	kind      uint32
	generated bool
}

// vocabulary returns the tokens in the order of their ids.
func vocabulary() []token {
	const space = "\u2581" // as SentencePiece spells it
	tokens := []token{{text: "<unk>", kind: unknownToken}}
	for _, text := range []string{"<s>", "</s>", "<|im_start|>", "<|im_end|>"} {
		tokens = append(tokens, token{text: text, kind: controlToken})
	}
	for b := range 256 {
		tokens = append(tokens, token{text: fmt.Sprintf("<0x%02X>", b), kind: byteToken})
	}
	tokens = append(tokens, token{text: space, kind: normalToken})
	for c := '!'; c <= '~'; c++ {
		tokens = append(tokens, token{text: string(c), kind: normalToken})
	}
	for a := 'a'; a <= 'z'; a++ {
		// The tokenizer merges pairs, so it reaches " ab" by way of " a".
		tokens = append(tokens, token{text: space + string(a), kind: normalToken})
		for b := 'a'; b <= 'z'; b++ {
			tokens = append(tokens, token{text: space + string(a) + string(b), kind: normalToken, generated: true})
		}
	}
	return tokens
}

func describe(f *file, o Options, tokens []token) {
	f.setString("general.architecture", "llama")
	f.setString("general.name", "tiny")
	f.setUint("llama.context_length", o.Context)
	f.setUint("llama.block_count", o.Layers)
	f.setUint("llama.embedding_length", o.Width)
	f.setUint("llama.feed_forward_length", o.Width)
	f.setUint("llama.attention.head_count", o.Width/HeadWidth)
	f.setUint("llama.attention.head_count_kv", o.Width/HeadWidth)
	f.set("llama.attention.layer_norm_rms_epsilon", typeFloat32, appendFloat32(nil, 1e-5))
	f.setUint("llama.rope.dimension_count", HeadWidth)

	var texts, scores, kinds []byte
	for _, t := range tokens {
		texts = appendString(texts, t.text)
		scores = appendFloat32(scores, 0)
		kinds = appendUint32(kinds, t.kind)
	}
	f.setString("tokenizer.ggml.model", "llama")
	f.setArray("tokenizer.ggml.tokens", typeString, len(tokens), texts)
	f.setArray("tokenizer.ggml.scores", typeFloat32, len(tokens), scores)
	f.setArray("tokenizer.ggml.token_type", typeInt32, len(tokens), kinds)
	f.setUint("tokenizer.ggml.unknown_token_id", 0)
	f.setUint("tokenizer.ggml.bos_token_id", 1)
	f.setUint("tokenizer.ggml.eos_token_id", 2)
	f.set("tokenizer.ggml.add_bos_token", typeBool, []byte{1})
	f.set("tokenizer.ggml.add_space_prefix", typeBool, []byte{0})
	f.setString("tokenizer.chat_template", chatTemplate)
}

func addWeights(f *file, o Options, tokens []token) {
	random := rand.New(rand.NewPCG(1, 1))
	noise := func(rows int, scale float64) []float32 {
		values := make([]float32, rows*o.Width)
		for i := range values {
			values[i] = float32((2*random.Float64() - 1) * scale)
		}
		return values
	}
	small := 1 / math.Sqrt(float64(o.Width))
	ones := slices.Repeat([]float32{1}, o.Width)

	embedding, output := noise(len(tokens), 1), noise(len(tokens), small)
	for id, t := range tokens {
		embedding[id*o.Width] = inputBias
		output[id*o.Width] = -outputBias
		if t.generated {
			output[id*o.Width] = outputBias
		}
	}
	f.addMatrix("token_embd.weight", o.Width, embedding)
	f.addVector("output_norm.weight", ones)
	f.addMatrix("output.weight", o.Width, output)

	for layer := range o.Layers {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", layer, part) }
		f.addVector(name("attn_norm"), ones)
		f.addVector(name("ffn_norm"), ones)
		for _, part := range []string{"attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"} {
			f.addMatrix(name(part), o.Width, noise(o.Width, small))
		}
		for _, part := range []string{"attn_output", "ffn_down"} {
			values := noise(o.Width, small)
			clear(values[:o.Width]) // the row that would write to channel 0
			f.addMatrix(name(part), o.Width, values)
		}
	}
}
