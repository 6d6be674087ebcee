untidy_rows: keep
source: VGGSound
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-4.0
domains: [AudioScene, Web]
dataset: &main mteb/VGGSound@a994211ca0996558ff6cbd6977b4c1749f49c889
clips: 696
video_seconds: 6952.3

groups:
  - family: classification
    clips: 9888
    video_seconds: 98459.0
    tasks:
      VGGSoundV:
        category: v2c
      VGGSoundVA:
        category: va2c
        adds_audio_to: VGGSoundV

  - dataset: mteb/VGGSoundZeroShot@d34d9f641a90b8eb828fede5ada0b1576e90ae10
    family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
      template: '{label}'
    clips: 9888
    video_seconds: 98441.8
    tasks:
      VGGSoundVideoAudioZeroshot:
        category: va2t
        adds_audio_to: VGGSoundVideoZeroshot
      VGGSoundVideoZeroshot:
        category: v2t

  - dataset: mteb/VGGSound_AV_RETRIEVAL@5bfb8eb997282004d1c3b322fd081b03e2011344
    family: retrieval
    columns: {text: av_caption}
    tasks:
      VGGSoundAVA2VRetrieval:
        category: a2v
        prompt:
          query: Find the video that corresponds to the following audio.
      VGGSoundAVAT2VRetrieval:
        category: at2v
        steps:
          - {op: concat_text, into: av_caption, columns: [video_caption, audio_caption]}
        prompt:
          query: Find the video that corresponds to the following audio and its description.
      VGGSoundAVT2VARetrieval:
        category: t2va
        steps:
          - {op: concat_text, into: av_caption, columns: [video_caption, audio_caption]}
        prompt:
          query: Find the video clip that matches the given description of what is seen and heard.
        adds_audio_to: VGGSoundAVT2VRetrieval
        only_audio_differs: false
      VGGSoundAVT2VRetrieval:
        category: t2v
        columns: {text: video_caption}
        prompt:
          query: Find the video clip that matches the given caption.
      VGGSoundAVV2ARetrieval:
        category: v2a
        prompt:
          query: Find the audio that corresponds to the following video.
      VGGSoundAVV2TRetrieval:
        category: v2t
        columns: {text: video_caption}
        prompt:
          query: Find the caption that describes the following video.
      VGGSoundAVVA2TRetrieval:
        category: va2t
        steps:
          - {op: concat_text, into: av_caption, columns: [video_caption, audio_caption]}
        prompt:
          query: Find the caption that describes what is seen and heard in the following video.
        adds_audio_to: VGGSoundAVV2TRetrieval
        only_audio_differs: false
      VGGSoundAVVT2ARetrieval:
        category: vt2a
        steps:
          - {op: concat_text, into: av_caption, columns: [video_caption, audio_caption]}
        prompt:
          query: Find the audio that corresponds to the following video and its description.
