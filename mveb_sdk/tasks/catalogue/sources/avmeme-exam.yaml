untidy_rows: keep
source: AVMeme-Exam
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-4.0
domains: [Entertainment, Social, Web]
dataset: &main mteb/AVMeme-Exam@7070d1979d9a4943dd49b2e72858eb1e54f6bd5b
clips: 900
video_seconds: 11010.0

groups:
  - languages: [bos-Latn, bre-Latn, deu-Latn, eng-Latn, fas-Arab, fin-Latn, fra-Latn, hin-Deva, ita-Latn, jpn-Jpan, kor-Hang, por-Latn, rus-Cyrl, spa-Latn, tel-Telu, zho-Hans]
    family: classification
    label: category
    tasks:
      AVMemeAudioVideoClassification:
        category: va2c
        adds_audio_to: AVMemeVideoClassification
      AVMemeVideoClassification:
        category: v2c

  - languages: [bos-Latn, bre-Latn, deu-Latn, eng-Latn, fas-Arab, fin-Latn, fra-Latn, hin-Deva, ita-Latn, jpn-Jpan, kor-Hang, por-Latn, rus-Cyrl, spa-Latn, tel-Telu, zho-Hans]
    family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
      label: emotion
    video_seconds: 11010
    tasks:
      AVMemeAudioVideoZeroShot:
        dataset: mteb/AVMemeAudioVideoZeroShot@b5e76b9f1a358521e6d99eb9c34ed58fb4da9c12
        category: va2t
        adds_audio_to: AVMemeVideoZeroShot
      AVMemeVideoZeroShot:
        dataset: mteb/AVMemeVideoZeroShot@7c4c98c10779d155126fee259acfd85dbd11318a
        category: v2t

  - family: retrieval
    columns: {text: summary}
    tasks:
      AVMemeExamA2VRetrieval:
        category: a2v
        prompt:
          query: Find the meme video that corresponds to the following audio.
      AVMemeExamAT2VRetrieval:
        category: at2v
        prompt:
          query: Find the meme video that corresponds to the following audio and its description.
      AVMemeExamT2VARetrieval:
        category: t2va
        prompt:
          query: Find the meme video clip that matches the given summary.
        adds_audio_to: AVMemeExamT2VRetrieval
      AVMemeExamT2VRetrieval:
        category: t2v
        prompt:
          query: Find the meme video clip that matches the given summary.
      AVMemeExamV2ARetrieval:
        category: v2a
        prompt:
          query: Find the audio that corresponds to the following meme video.
      AVMemeExamV2TRetrieval:
        category: v2t
        prompt:
          query: Find the summary that describes the following meme video.
      AVMemeExamVA2TRetrieval:
        category: va2t
        prompt:
          query: Find the summary that describes the following meme video.
        adds_audio_to: AVMemeExamV2TRetrieval
      AVMemeExamVT2ARetrieval:
        category: vt2a
        prompt:
          query: Find the audio that corresponds to the following meme video and its description.

  - family: qa
    columns: {text: question}
    tasks:
      AVMemeExamVideoAudioCentricQA:
        category: vat2t
        adds_audio_to: AVMemeExamVideoCentricQA
      AVMemeExamVideoCentricQA:
        category: vt2t
