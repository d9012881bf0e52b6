// What the search example uses of @huggingface/tokenizers, whose own types do not resolve from CommonJS.

export class Tokenizer {
  constructor(tokenizer: object, config: object);
  normalizer: ((text: string) => string) | null;
  encode(text: string): { ids: number[] };
  get_vocab(withAddedTokens: boolean): Map<string, number>;
}
